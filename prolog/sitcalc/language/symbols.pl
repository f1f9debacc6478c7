:- module(sitcalc_symbols,
          [ mentioned/2,                % +Theory, +Name
            theory_names/2,             % +Theory, -Names
            name_in/2,                  % +Term, -Name
            must_be_known/3,            % +Theory, +Symbols, +Name
            name_variables/1,           % +VariableNames
            query/5                     % +Theory, +Text, +Kind, +Symbols, -Term
          ]).
:- use_module(library(apply), [foldl/4, maplist/2]).
:- use_module(library(lists), [member/2]).
:- use_module(enumerate, [solutions/4]).
:- use_module(expand, [expand/4, built_in/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [text_term/4]).
:- use_module('../theory/theory', [axiom_head/1, axiom/4, axiom/5, declared_name/4, remembered/4]).
:- autoload(library(occurs), [sub_term/2]).

/** <module> Queries, and the names that they may use

Any atom is a symbol, so `loc = kitchn` would quietly be false. A query may therefore use only the
names that the theory or the history mentions.
*/

%!  query(+Theory, +Text, +Kind, +Symbols, -Term) is det.
%   Expand the Text of a query. Symbols are the texts of the constants in the history.
query(Theory, Text, Kind, Symbols, Term) :-
    text_term(Theory, Text, Written, Variables),
    (   reworded(Theory, Written, Reworded)
    ->  Expression = Reworded
    ;   Expression = Written
    ),
    names_in(Expression, Found, []),
    sort(Found, Names),
    catch(forall(member(Name, Names), must_be_known(Theory, Symbols, Name)),
          sitcalc(_, unknown_name(Unknown, _, _)),
          refuse_name(Expression, Unknown, Theory, Symbols)),
    name_variables(Variables),
    expand(scope(Theory, query, 0), Kind, Expression, Term).

% A name without arguments is no slip for a function.
refuse_name(Expression, Name, Theory, Symbols) :-
    (   sub_term(Part, Expression),
        Part == Name
    ->  refuse(unknown_symbol(Name, Theory, Symbols))
    ;   refuse(unknown_name(Name, Theory, Symbols))
    ).

%!  name_variables(+VariableNames) is det.
%   Let each variable carry its name into any message about it.
name_variables(Names) :-
    maplist(keep_name, Names).

keep_name(Name = Variable) :-
    (   var(Variable)
    ->  put_attr(Variable, sitcalc_symbols, Name)
    ;   true
    ).

:- public attr_unify_hook/2.

attr_unify_hook(_, _).

%!  must_be_known(+Theory, +Symbols, +Name) is det.
must_be_known(Theory, Symbols, Name) :-
    (   (   declared_name(Theory, Kind, Name, _),
            Kind \== axiom
        ;   built_in(Name, _)
        ;   keyword(Name)
        ;   declared_name(Theory, option, extended, 0),
            language_name(Theory, Name)
        ;   member(Symbol, Symbols),
            once(( member(Part, [Name, '\'']), sub_atom(Symbol, _, _, _, Part) )),
            text_term(Theory, Symbol, Constant, _),
            name_in(Constant, Name)
        ;   mentioned(Theory, Name)
        )
    ->  true
    ;   refuse(unknown_name(Name, Theory, Symbols))
    ).

keyword(Name) :-
    memberchk(Name, [true, false, bool, integer, real, between, inf, undefined, ::, ->, '[|]']).

%!  reworded(+Theory, +Written, -Expression) is semidet.
%   Hook: a dialect that quantifies over atoms gives variables in their place.
:- multifile reworded/3.

%!  language_name(+Theory, +Name) is semidet.
%   Hook: Name is part of the formulas of Theory's dialect.
:- multifile language_name/2.

%!  name_in(+Term, -Name) is nondet.
%   Name is an atom or a functor of Term.
name_in(Term, Name) :-
    names_in(Term, Names, []),
    member(Name, Names).

names_in(Term, Names, Rest) :-
    (   callable(Term)
    ->  Term =.. [Name|Arguments],
        Names = [Name|Inner],
        foldl(names_in, Arguments, Inner, Rest)
    ;   Names = Rest
    ).

%!  mentioned(+Theory, +Name) is semidet.
%   Name is in a clause of the theory, or a body makes it, as atom_concat/3 can.
mentioned(Theory, Name) :-
    (   theory_names(Theory, Names)
    ;   remembered(Theory, made_names, names(made(Theory)), Names)
    ),
    memberchk(Name, Names),
    !.

%!  theory_names(+Theory, -Names) is det.
%   The ordered set of names in the clauses.
theory_names(Theory, Names) :-
    remembered(Theory, written_names, names(written(Theory)), Names).

:- meta_predicate names(1, -).

names(Source, Names) :-
    findall(Name, ( call(Source, Term), name_in(Term, Name) ), Found),
    sort(Found, Names).

written(Theory, Arguments-Body) :-
    own_head(Theory, Head),
    clause(Theory:Head, Body),
    Head =.. [_|Arguments].

made(Theory, Instances) :-
    own_head(Theory, Head),
    ( axiom_head(Head) -> true ; \+ declared_name(Theory, option, extended, 0) ),
    clause(Theory:Head, Body),
    Body \== true,
    catch(solutions(Theory, Head, Body, Instances), error(_, _), fail).

own_head(_, Head) :- axiom_head(Head).
own_head(Theory, Head) :-
    declared_name(Theory, predicate, Name, Arity),
    functor(Head, Name, Arity).
