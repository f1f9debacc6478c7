:- module(sitcalc_golog_syntax,
          [ declare_golog_operators/1,  % +Module
            connective/2,               % +Condition, -Plain
            bound/4,                    % +Names, +Term, -Variables, -Instance
            with_variables/2,           % +Condition, -Renamed
            free_variables_of/2,        % +Condition, -Variables
            stored_text/2,              % +Term, -Text
            stored_term/2               % +Text, -Term
          ]).
:- use_module(library(apply), [exclude/3, foldl/4, foldl/5, maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/syntax', [declare_operators/1]).

/** <module> The spellings of Golog's conditions and programs

Reiter writes `-(p & q)` where IndiGolog writes `neg(and(p, q))`. Both bind atoms, as in
`some(n, on(n))`. Every spelling is accepted everywhere.
*/

operator(800, xfy, &).
operator(850, xfy, v).
operator(870, xfy, =>).
operator(880, xfy, <=>).
operator(950, xfy, :).
operator(960, xfy, #).
% A temporal theory has constraints in its programs. Its axioms are of use without them.
operator(700, xfx, [$=, $<>, $<, $<=, $=<, $>, $>=, #=, #\=, #<, #=<, #<=, #>, #>=]).

%!  declare_golog_operators(+Module) is det.
declare_golog_operators(Module) :-
    forall(operator(Priority, Type, Names), op(Priority, Type, Module:Names)).

:- set_module(sitcalc_golog_operators:base(system)),
   declare_operators(sitcalc_golog_operators),
   declare_golog_operators(sitcalc_golog_operators).

%!  connective(+Condition, -Plain) is semidet.
%   Plain is and(P, Q), or(P, Q), not(P) or some(Names, P). Fails for an atomic Condition.
connective(Condition, Plain) :-
    compound(Condition),
    spelling(Condition, Plain),
    !.

spelling(and(P, Q), and(P, Q)).
spelling(&(P, Q), and(P, Q)).
spelling((P, Q), and(P, Q)).
spelling(or(P, Q), or(P, Q)).
spelling(v(P, Q), or(P, Q)).
spelling((P ; Q), or(P, Q)) :- \+ subsumes_term((_ -> _), P).
spelling(not(P), not(P)).
spelling(neg(P), not(P)).
spelling(\+ P, not(P)).
spelling(-P, Plain) :- opposite(P, Plain).
spelling(=>(P, Q), or(-P, Q)).
spelling(impl(P, Q), or(not(P), Q)).
spelling(implies(P, Q), or(not(P), Q)).
spelling(<=>(P, Q), and(=>(P, Q), =>(Q, P))).
spelling(some(Name, P), Plain) :-
    (   subsumes_term((_, _), Name)
    ->  Name = (Single, Domain),
        spelling(some(Single, Domain, P), Plain)
    ;   Plain = some(Name, P)
    ).
spelling(some(Name, Domain, P), some(Name, and('$among'(Name, Domain), P))).
spelling(all(Name, P), not(some(Name, -P))).
spelling(all(Name, Domain, P), not(some(Name, Domain, -P))).

% Reiter moves `-` inwards (Lloyd and Topor), so that `-(p(X) => q(X))` finds an X.
opposite(P, Plain) :-
    (   connective(P, Inner),
        inverted(Inner, Inverse)
    ->  Plain = Inverse
    ;   Plain = not(P)
    ).

inverted(and(P, Q), or(-P, -Q)).
inverted(or(P, Q), and(-P, -Q)).
inverted(not(P), and(P, true)).

binder(Term, Names) :-
    compound(Term),
    compound_name_arity(Term, Functor, Arity),
    memberchk(Functor/Arity, [some/2, some/3, all/2, all/3, pi/2, pi/3, interrupt/3]),
    arg(1, Term, Written),
    (   subsumes_term((_, _), Written)
    ->  Written = (Names, _)
    ;   Names = Written
    ).

names(Written, Names) :-
    (   is_list(Written)
    ->  Names = Written
    ;   Names = [Written]
    ).

%!  bound(+Names, +Term, -Variables, -Instance) is det.
%   Instance has a new variable for each of Names, which is an atom, a variable or a list of them.
bound(Written, Term, Variables, Instance) :-
    names(Written, Names),
    foldl(replaced, Names, Variables, Term, Instance).

replaced(Name, Variable, Term, Instance) :-
    (   Term == Name
    ->  Instance = Variable
    ;   compound(Term),
        \+ ( binder(Term, Written), names(Written, Names), is_among(Names, Name) )
    ->  compound_name_arguments(Term, Functor, Arguments),
        maplist(replaced(Name, Variable), Arguments, Instances),
        compound_name_arguments(Instance, Functor, Instances)
    ;   Instance = Term
    ).

is_among(Terms, Term) :-
    member(Other, Terms),
    Other == Term,
    !.

%!  with_variables(+Condition, -Renamed) is det.
%   Each quantifier of Renamed binds a variable of its own.
with_variables(Term, Renamed) :-
    (   compound(Term)
    ->  compound_name_arguments(Term, Functor, Written),
        (   binder(Term, Names)
        ->  bound(Names, '$arguments'(Written), _, '$arguments'(Arguments))
        ;   Arguments = Written
        ),
        maplist(with_variables, Arguments, Inner),
        compound_name_arguments(Renamed, Functor, Inner)
    ;   Renamed = Term
    ).

%!  free_variables_of(+Condition, -Variables) is det.
%   The variables that no quantifier binds, be it Golog's or the theory language's.
free_variables_of(Condition, Variables) :-
    quantified_in(Condition, Quantified, []),
    term_variables(Quantified, Bound),
    term_variables(Condition, All),
    exclude(is_among(Bound), All, Variables).

quantified_in(Term, Found, Rest) :-
    (   compound(Term)
    ->  compound_name_arguments(Term, Functor, Arguments),
        (   binder(Term, Names)
        ->  Found = [Names|Inner]
        ;   memberchk(Functor, [exists, forall, sum]),
            Arguments = [Variable, _|_]
        ->  Found = [Variable|Inner]
        ;   Found = Inner
        ),
        foldl(quantified_in, Arguments, Inner, Rest)
    ;   Found = Rest
    ).

%!  stored_text(+Term, -Text) is det.
%!  stored_term(+Text, -Term) is det.
%   A term as Python keeps it for us. Variants have one text, and it reads back as it was.
stored_text(Term, Text) :-
    copy_term(Term, Copy, _),
    numbervars(Copy, 0, _, [singletons(true)]),
    format(string(Text), "~W", [Copy, [ quoted(true), numbervars(true), priority(999),
                                        module(sitcalc_golog_operators)
                                      ]]).

stored_term(Text, Term) :-
    term_string(Term, Text, [module(sitcalc_golog_operators)]).
