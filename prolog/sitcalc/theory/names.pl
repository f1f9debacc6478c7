:- module(sitcalc_names,
          [ theory_names/2,             % +Theory, -Names
            name_in/2,                  % +Term, -Name
            names_in/3,                 % +Term, -Names, ?Rest
            own_head/2                  % +Theory, -Head
          ]).
:- use_module(library(apply), [foldl/4]).
:- use_module(library(lists), [member/2]).
:- use_module(memo, [remembered/4]).
:- use_module(theory, [axiom_head/1, declared_name/4]).

/** <module> The names that are written in a theory
*/

%!  name_in(+Term, -Name) is nondet.
%   Name is an atom or a functor of Term.
name_in(Term, Name) :-
    names_in(Term, Names, []),
    member(Name, Names).

%!  names_in(+Term, -Names, ?Rest) is det.
names_in(Term, Names, Rest) :-
    (   callable(Term)
    ->  Term =.. [Name|Arguments],
        Names = [Name|Inner],
        foldl(names_in, Arguments, Inner, Rest)
    ;   Names = Rest
    ).

%!  theory_names(+Theory, -Names) is det.
%   The ordered set of names in the clauses.
theory_names(Theory, Names) :-
    remembered(Theory, written_names, written_names(Theory), Names).

written_names(Theory, Names) :-
    findall(Name,
            ( own_head(Theory, Head),
              clause(Theory:Head, Body),
              Head =.. [_|Arguments],
              name_in(Arguments-Body, Name)
            ),
            Found),
    sort(Found, Names).

%!  own_head(+Theory, -Head) is nondet.
%   The most general head of each kind of axiom, and of each plain predicate.
own_head(_, Head) :- axiom_head(Head).
own_head(Theory, Head) :-
    declared_name(Theory, predicate, Name, Arity),
    functor(Head, Name, Arity).
