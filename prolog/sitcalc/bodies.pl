:- module(sitcalc_bodies,
          [ body_problem/4              % +Theory, +Head, +Body, -Problem
          ]).
:- use_module(library(lists), [member/2]).
:- use_module(actions).
:- use_module(theory).

/** <module> Bodies that cannot mean what their author meant

To Prolog a fluent is just an atom, so the body `loc = lab` fails in silence, in every world.
*/

%!  body_problem(+Theory, +Head, +Body, -Problem) is nondet.
body_problem(Theory, Head, Body, Problem) :-
    body_goal(Body, Goal),
    callable(Goal),
    (   tests_fluent(Theory, Head, Goal, F)
    ->  Problem = body_reads([fluent(F)])
    ;   tests_noise(Theory, Head, Goal)
    ->  Problem = body_reads([hidden(_, _)])
    ;   is_undefined(Theory, Goal)
    ->  functor(Goal, Name, Arity),
        (   axiom_head(Head)
        ->  Problem = no_predicate(Name/Arity, Theory)
        ;   Problem = warning(no_predicate(Name/Arity, Theory))
        )
    ).

tests_fluent(Theory, _, Goal, Goal) :-
    is_fluent(Theory, Goal),
    is_undefined(Theory, Goal).
tests_fluent(Theory, Head, not(Goal), F) :-
    callable(Goal),
    tests_fluent(Theory, Head, Goal, F).
tests_fluent(Theory, Head, Goal, F) :-
    Goal =.. [Name, Left, Right],
    (   memberchk(Name, [<, =<, <=, >, >=, =:=, =\=, is])
    ->  subterm(Goal, [_|_], F),
        is_fluent(Theory, F)
    ;   memberchk(Name, [=, \=, ==, \==]),
        member(F-Other, [Left-Right, Right-Left]),
        is_fluent(Theory, F),
        is_value(Theory, Head, Other)
    ).
tests_fluent(Theory, _, Goal, F) :-
    memberchk(Goal, [member(F, Items), memberchk(F, Items), in(F, Items)]),
    is_fluent(Theory, F),
    is_list(Items),
    \+ memberchk(F, Items).
tests_fluent(Theory, _, Goal, F) :-
    compound(Goal),
    declares(Theory, predicate, Goal),
    arg(N, Goal, F),
    is_fluent(Theory, F),
    functor(Goal, Name, Arity),
    functor(General, Name, Arity),
    \+ ( clause(Theory:General, _), arg(N, General, Pattern), \+ is_other_value(Theory, Pattern) ).

is_fluent(Theory, Term) :-
    callable(Term),
    declares(Theory, fluent, Term).

is_other_value(Theory, Term) :-
    nonvar(Term),
    \+ is_fluent(Theory, Term).

% A variable may well be meant to hold a fluent's name, unless it comes from an open action.
is_value(Theory, Head, Term) :-
    (   nonvar(Term)
    ->  is_other_value(Theory, Term)
    ;   action_of(Head, Action),
        occurs_at(Action, Term, _),
        \+ ( Head = ssa(F, _, _), F == Term ),
        \+ ( axiom(Theory, action(Action), Body, _), name_of_fluent(Theory, Term-Body) )
    ).

name_of_fluent(Theory, Term) :-
    subterm(Term, _, Part),
    (   is_fluent(Theory, Part)
    ;   subsumes_term(fluent(_), Part)
    ).

tests_noise(Theory, Head, Goal) :-
    action_of(Head, Action),
    compound(Action),
    \+ ( Goal = (A = B), var(A), \+ occurs_at(Action, A, _), compound(B) ),
    axiom(Theory, noise(General, Y, _), _, _),
    subsumes_term(General, Action),
    occurs_at(General, Y, Path),
    subterm(Action, Path, Hidden),
    var(Hidden),
    occurs_at(Goal, Hidden, _).

action_of(Head, Action) :-
    memberchk(Head, [ poss(Action, _), ssa(_, Action, _), likelihood(Action, _),
                      reading(Action, _, _), noise(Action, _, _)
                    ]).

occurs_at(Term, Variable, Path) :-
    subterm(Term, Path, Part),
    Part == Variable.

is_undefined(Theory, Goal) :-
    Goal \= _:_,
    functor(Goal, Name, Arity),
    \+ current_predicate(Theory:Name/Arity),
    \+ current_predicate(system:Name/Arity),
    \+ predicate_property(Theory:Goal, visible).
