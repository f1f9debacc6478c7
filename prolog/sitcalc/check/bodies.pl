:- module(sitcalc_bodies,
          [ body_problem/4              % +Theory, +Head, +Body, -Problem
          ]).
:- use_module(library(apply), [maplist/2]).
:- use_module(library(lists), [last/2, member/2]).
:- use_module('../theory/theory',
              [ axiom_head/1, axiom/4, declares/3, declared_name/4, body_goal/2, conjuncts/2
              ]).
:- use_module('../language/functions', [function/3]).
:- use_module('../language/match', [subterm/3]).
:- use_module('../regress/outcomes', [drawn_part/2]).

/** <module> Bodies that cannot mean what their author meant

To Prolog a fluent is just an atom, so the body `loc = lab` fails in silence, in every world. The
same goes for a parameter and for a `define`. Below, Kind is one of those three.
*/

%!  body_problem(+Theory, +Head, +Body, -Problem) is nondet.
%   Binds the variables of Body that are other names for a fluent.
body_problem(Theory, Head, Body, Problem) :-
    conjuncts(Body, Goals),
    maplist(follow_alias(Theory, Head), Goals),
    body_goal(Body, Goal),
    callable(Goal),
    (   member(Kind, [fluent, parameter, define]),
        tests_name(Theory, Kind, Head, Goal, Name)
    ->  Leaf =.. [Kind, Name],
        Problem = body_reads([Leaf])
    ;   tests_noise(Theory, Head, Goal)
    ->  Problem = body_reads([hidden(_, _)])
    ;   takes_situation(Theory, Head, Goal, Name)
    ->  Problem = situation_argument(Name)
    ;   cannot_run(Theory, Goal, Cause),
        (   axiom_head(Head)
        ->  Problem = Cause
        ;   Problem = warning(Cause)
        )
    ).

follow_alias(Theory, Head, Goal) :-
    (   subsumes_term(_ = _, Goal),
        Goal = (Alias = F),
        var(Alias),
        is_named(Theory, fluent, F),
        \+ occurs_at(Head, Alias, _)
    ->  Alias = F
    ;   true
    ).

cannot_run(Theory, Goal, no_predicate(Name/Arity, Theory)) :-
    is_undefined(Theory, Goal),
    functor(Goal, Name, Arity).
cannot_run(_, Goal, chain_in_body) :-
    Goal =.. [First, _, Right],
    compound(Right),
    Right =.. [Second, _, _],
    maplist(is_order, [First, Second]).

is_order(Name) :- memberchk(Name, [<, =<, <=, >, >=]).

is_arithmetic(Name) :- ( is_order(Name) ; memberchk(Name, [=:=, =\=, is]) ).

tests_name(Theory, Kind, _, Goal, Goal) :-
    is_named(Theory, Kind, Goal),
    is_undefined(Theory, Goal).
tests_name(Theory, Kind, Head, not(Goal), F) :-
    callable(Goal),
    tests_name(Theory, Kind, Head, Goal, F).
tests_name(Theory, Kind, Head, Goal, F) :-
    Goal =.. [Name, Left, Right],
    (   is_arithmetic(Name)
    ->  subterm(Goal, [_|_], F),
        is_named(Theory, Kind, F),
        \+ ( Kind == define, functor(F, Function, Arity), function(Function, Arity, _) )
    ;   memberchk(Name, [=, \=, ==, \==]),
        member(F-Other, [Left-Right, Right-Left]),
        stands_for_value(Theory, Kind, F),
        is_value(Theory, Kind, Head, Other)
    ).
tests_name(Theory, Kind, _, Goal, F) :-
    memberchk(Goal, [member(F, Items), memberchk(F, Items), in(F, Items)]),
    stands_for_value(Theory, Kind, F),
    is_list(Items),
    \+ memberchk(F, Items).
tests_name(Theory, Kind, _, Goal, F) :-
    compound(Goal),
    declares(Theory, predicate, Goal),
    arg(N, Goal, F),
    stands_for_value(Theory, Kind, F),
    functor(Goal, Name, Arity),
    functor(General, Name, Arity),
    \+ ( clause(Theory:General, _),
         arg(N, General, Pattern),
         \+ is_other_value(Theory, Kind, Pattern)
       ).

is_named(Theory, Kind, Term) :-
    callable(Term),
    declares(Theory, Kind, Term).

% After `define(gold, 10). item(gold).` the body `I = gold` is about the symbol.
stands_for_value(Theory, Kind, Term) :-
    is_named(Theory, Kind, Term),
    \+ ( Kind == define, is_symbol_too(Theory, Term) ).

is_symbol_too(Theory, Term) :-
    (   declared_name(Theory, predicate, Name, Arity),
        functor(Pattern, Name, Arity),
        clause(Theory:Pattern, _)
    ;   action_of(Head, Pattern),
        axiom(Theory, Head, _, _)
    ;   axiom(Theory, action(A), Body, _),
        Pattern = action(A, Body)
    ;   axiom(Theory, fluent(F, Domain), Body, _),
        Pattern = fluent(F, Domain, Body)
    ),
    subterm(Pattern, [_|_], Part),
    nonvar(Part),
    \+ Part \= Term.

is_other_value(Theory, Kind, Term) :-
    nonvar(Term),
    \+ is_named(Theory, Kind, Term).

% A variable may well be meant to hold a fluent's name, unless it comes from an open action.
is_value(Theory, Kind, Head, Term) :-
    (   nonvar(Term)
    ->  is_other_value(Theory, Kind, Term)
    ;   action_of(Head, Action),
        occurs_at(Action, Term, _),
        \+ ( Head = ssa(F, _, _), F == Term ),
        \+ ( axiom(Theory, action(Action), Body, _), has_name(Theory, Kind, Term-Body) )
    ).

has_name(Theory, Kind, Term) :-
    subterm(Term, _, Part),
    (   is_named(Theory, Kind, Part)
    ;   subsumes_term(fluent(_), Part)
    ).

% The textbook's `poss(a, S) :- h(S) > 1`, in a theory whose fluent is `h`.
takes_situation(Theory, Head, Goal, Name) :-
    Head = poss(_, Situation),
    var(Situation),
    (   is_undefined(Theory, Goal),
        Term = Goal
    ;   functor(Goal, Test, 2),
        ( is_arithmetic(Test) ; Test == (=) ),
        subterm(Goal, [_|_], Term),
        compound(Term)
    ),
    Term =.. [Name|Arguments],
    last(Arguments, Last),
    Last == Situation,
    length(Arguments, Arity),
    Fewer is Arity - 1,
    declared_name(Theory, fluent, Name, Fewer).

tests_noise(Theory, Head, Goal) :-
    action_of(Head, Action),
    compound(Action),
    \+ ( Goal = (A = B), var(A), \+ occurs_at(Action, A, _), compound(B) ),
    axiom(Theory, noise(General, Y, _), _, _),
    subsumes_term(General, Action),
    drawn_part(Y, Part),
    occurs_at(General, Part, Path),
    subterm(Action, Path, Hidden),
    var(Hidden),
    occurs_at(Goal, Hidden, _).

action_of(Head, Action) :-
    member(Head, [ poss(Action, _), ssa(_, Action, _), likelihood(Action, _),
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
