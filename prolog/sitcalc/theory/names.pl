:- module(sitcalc_names,
          [ theory_names/2,             % +Theory, -Names
            name_in/2,                  % +Term, -Name
            names_in/3,                 % +Term, -Names, ?Rest
            own_head/2,                 % +Theory, -Head
            is_written/2                % +Theory, +Name
          ]).
:- use_module(library(apply), [foldl/4, maplist/2]).
:- use_module(library(lists), [member/2]).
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

%!  is_written(+Theory, +Name) is semidet.
%   Name is in a clause. Tables may be long, so they are read only if it is nowhere else.
is_written(Theory, Name) :-
    member(Part, [others, tables]),
    indexed(Theory, Part),
    Theory:'$written'(Name),
    !.

%!  theory_names(+Theory, -Names) is det.
%   The ordered set of names in the clauses.
theory_names(Theory, Names) :-
    maplist(indexed(Theory), [others, tables]),
    findall(Name, Theory:'$written'(Name), Found),
    sort(Found, Names).

indexed(Theory, Part) :-
    (   Theory:'$indexed'(Part)
    ->  true
    ;   findall(Name, written(Theory, Part, Name), Found),
        sort(Found, Names),
        forall(member(Name, Names), assertz(Theory:'$written'(Name))),
        assertz(Theory:'$indexed'(Part))
    ).

written(Theory, Part, Name) :-
    own_head(Theory, Head),
    ( Head = define(_, _) -> Part = tables ; Part = others ),
    clause(Theory:Head, Body),
    Head =.. [_|Arguments],
    name_in(Arguments-Body, Name).

%!  own_head(+Theory, -Head) is nondet.
%   The most general head of each kind of axiom, and of each plain predicate.
own_head(_, Head) :- axiom_head(Head).
own_head(Theory, Head) :-
    declared_name(Theory, predicate, Name, Arity),
    functor(Head, Name, Arity).
