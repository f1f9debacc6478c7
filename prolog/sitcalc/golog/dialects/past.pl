:- module(sitcalc_past,
          [ with_past/3,                % +Theory, +Items, -New
            before/4,                   % +Theory, +Situation, +Body, -Before
            is_later/2                  % +Theory, +Term
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, member/2, nth1/4]).
:- use_module(calls, [map_calls/3, called/2]).
:- use_module(notes, [note/2, noted/2]).

/** <module> Clauses that look at more of a situation than its fluents

One that asks only what the last action was reads one more fluent, last_action/2. One that looks
further back is given the whole situation, which is then a fluent too, and runs on that as it always
has.
*/

%!  with_past(+Theory, +Items, -New) is det.
with_past(Theory, Items, New) :-
    maplist(with_last_action(Theory), Items, Plain),
    findall(Guard, guard(Theory, Plain, Guard), Guards),
    append([Guards, Plain], Clauses),
    findall(clause(Head, Body, Place, unchecked),
            helper(Theory, Clauses, Head, Body, Place),
            Helpers),
    append([Helpers, Clauses], New).

%!  is_later(+Theory, +Term) is semidet.
%   Term is the situation after an action.
is_later(Theory, Term) :-
    nonvar(Term),
    \+ \+ noted(Theory, after(_, _, Term)).

%!  before(+Theory, +Situation, +Body, -Before) is nondet.
%   Situation is do(_, Before), as it stands or by an equation in Body.
before(Theory, Situation, Body, Before) :-
    (   var(Situation)
    ->  compared(Situation, Body, Later)
    ;   Later = Situation
    ),
    is_later(Theory, Later),
    noted(Theory, after(_, Before, Later)).

compared(Variable, Body, Other) :-
    called(Body, Goal),
    compound(Goal),
    Goal =.. [Name, Left, Right],
    memberchk(Name, [=, \=, ==, \==]),
    ( Left == Variable, Other = Right ; Right == Variable, Other = Left ).

with_last_action(Theory, clause(Head, Body, Place, Names), clause(Head, New, Place, Names)) :-
    !,
    term_singletons(Head-Body, Singletons),
    map_calls(last_action(Theory, Singletons), Body, New).
with_last_action(_, Item, Item).

last_action(Theory, Singletons, S = Later, last_action(Action, S)) :-
    var(S),
    is_later(Theory, Later),
    noted(Theory, after(Action, Before, Later)),
    member(Singleton, Singletons),
    Singleton == Before.

% A clause ahead of all others, which trades a state for the situation that it stands for.
guard(Theory, Items, clause(Head, Body, Place, unchecked)) :-
    member(clause(Written, Condition, Place, _), Items),
    compound(Written),
    once(( arg(N, Written, Situation), looks_back(Theory, Written, Situation, Condition) )),
    (   Written = 'own poss'(Action, _)
    ->  copy_term(Action, Pattern),
        Head = 'own poss'(Pattern, _)
    ;   functor(Written, Name, Arity),
        functor(Head, Name, Arity),
        note(Theory, looks_back(Name/Arity))
    ),
    Head =.. [Functor|Arguments],
    nth1(N, Arguments, S, Others),
    nth1(N, Traded, Whole, Others),
    Goal =.. [Functor|Traded],
    Body = (term_attvars(S, [_|_]), !, whole_situation(S, Whole), Goal).

looks_back(Theory, Head, Situation, Body) :-
    (   Head = 'own poss'(_, _)
    ->  arg(2, Head, Second),
        Second == Situation,
        is_inspected(Theory, Situation, Body)
    ;   before(Theory, Situation, Body, Before),
        is_inspected(Theory, Before, Body)
    ;   var(Situation),
        compared(Situation, Body, Other),
        Other == s0
    ).

is_inspected(Theory, Situation, Body) :-
    (   nonvar(Situation)
    ->  true
    ;   compared(Situation, Body, Other),
        ( Other == s0 ; is_later(Theory, Other) )
    ).

helper(Theory, Items, Head, Body, Place) :-
    noted(Theory, after(Action, Before, Later)),
    noted(Theory, after(Action, Earlier, Whole)),
    member(Head-Body, [ last_action(Action, Later)-true,
                        whole_situation(Later, Whole)-whole_situation(Before, Earlier),
                        whole_situation(Initial, Initial)-atomic(Initial)
                      ]),
    functor(Head, Name, 2),
    once(( member(clause(_, Calls, Place, _), Items),
           called(Calls, Goal),
           compound(Goal),
           functor(Goal, Name, 2)
         )).
