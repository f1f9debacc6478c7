:- module(sitcalc_execution,
          [ run_data/4                  % +Request, +Theory, +Arguments, -Data
          ]).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(lists), [member/2, reverse/2]).
:- use_module(library(ordsets), [ord_memberchk/2]).
:- use_module('../theory/names', [theory_names/2]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/syntax', [exact/2]).
:- use_module('../theory/theory', [declared_name/4]).
:- use_module('../theory/memo', [remembered/4]).
:- use_module(syntax, [action_text/2, obstacle_data/2, stored_term/2, asks_agent/2]).
:- use_module(transitions, [situation/5, in_world/3, with_world/3, move/4, obstacles/3]).
:- use_module('dialects/conditions', [holds/3]).
:- use_module('dialects/formulas', [mentions_native/2]).
:- use_module('dialects/states',
              [first_state/2, later_state/4, happened/4, performed/4, value_token_in/4]).
:- autoload('dialects/environment', [in_environment/3, event/2, sensed/4]).

/** <module> Whole runs of a program, in a theory that has only one world

There is nothing to weigh then, so this solver for transitions.pl never goes back to Python. A
world is world(Budget, Actions, State, Known), with the last action first, and a state of states.pl.
A search comes back to the same worlds, so Known has the tests and actions that were tried there.
Budget is budget(Spent, Limit, DeadEnd, Kept), which counts steps and calls, and survives
backtracking.
*/

:- set_prolog_flag(optimise, true).

% The steps and calls from one plan to the next, and the steps of one run.
limit(search, 1 000 000).
limit(run, 20 000).

% The steps and calls after which worlds are no longer kept, to bound the memory.
kept_for(200 000).

%!  run_data(+Request, +Theory, +Arguments, -Data) is det.
%   Data is [] if the program or the history needs more than one world can tell, or has a fault that
%   Python will explain. It is ["run"] or ["search"] at those limits.
%   An ending is ["more"], or ["end", Actions, Obstacles] for the longest run
%   that was blocked.
%
%   For "plans", Data is [Plans, Ending], without the first Known plans. It has one at least, and as
%   many more as come quickly. For "simulate", Data is [Ending, How, Values] for Fluents, where
%   How is "finished", "stuck" or "horizon".
run_data(Request, Theory, [Text, History|Arguments], Data) :-
    stored_term(Text, Running-Program),
    (   has_one_world(Theory, Program),
        catch(state_after(Theory, History, State), sitcalc(_, _), fail)
    ->  limit(search, Limit),
        ( can_keep(State, Theory) -> kept_for(Kept) ; Kept = 0 ),
        World = world(budget(0, Limit, none, Kept), [], State, []),
        situation(Theory, sitcalc_execution, Running, World, S),
        catch(at(query, run(Request, Program, S, Arguments, Data)), limit(Which), Data = [Which])
    ;   Data = []
    ).

has_one_world(Theory, Program) :-
    declared_name(Theory, option, one_world, 0),
    is_in_dialect(Theory, Program),
    remembered(Theory, procedures, are_in_dialect(Theory), true).

are_in_dialect(Theory, Truth) :-
    (   forall(clause(Theory:proc(_, Body), Goals), is_in_dialect(Theory, Body-Goals))
    ->  Truth = true
    ;   Truth = false
    ).

is_in_dialect(Theory, Program) :-
    \+ asks_agent(Theory, Program),
    \+ mentions_native(Theory, Program).

% Backtracking would take the attribute from a state of Reiter's.
can_keep(State, Theory) :- \+ attvar(State), \+ has_side_effects(Theory).

has_side_effects(Theory) :-
    theory_names(Theory, Names),
    member(Name, [assert, asserta, assertz, retract, retractall, flag, nb_setval, random, maybe,
                  random_between, random_member, random_permutation, random_float]),
    ord_memberchk(Name, Names),
    !.

state_after(Theory, Texts, State) :-
    first_state(Theory, First),
    at(query, foldl(happened(Theory), Texts, First, State)).

run("plans", Program, S, [Known], [Plans, Ending]) :-
    trie_new(Seen),
    Found = found(0, []),
    (   catch(( execution(Program, S, 0, _, End), is_enough(End, Seen, Known, Found) ),
              Exception,
              put_off(Exception, Found))
    ->  Ending = ["more"]
    ;   budget(S, budget(_, _, dead_end(_, Actions, Obstacles), _))
    ->  ending(Actions, Obstacles, Ending)
    ;   ending([], [], Ending)
    ),
    arg(2, Found, Latest),
    reverse(Latest, Plans).
run("simulate", Program, S, [Seed, Fluents, Horizon], [Ending, How, Values]) :-
    in_world(S, Theory, _),
    in_environment(Theory, Seed, online(Program, S, 0, Horizon, end(End, How, Obstacles))),
    in_world(End, _, world(_, Actions, State, _)),
    ending(Actions, Obstacles, Ending),
    maplist(value_token_in(Theory, State), Fluents, Values).

% The plans that were found come first. The next request meets the problem again.
put_off(Exception, found(_, Plans)) :-
    (   Plans \== [],
        memberchk(Exception, [limit(_), sitcalc(_, _), error(_, _)])
    ->  true
    ;   throw(Exception)
    ).

ending(Actions, Obstacles, ["end", Texts, Data]) :-
    texts(Actions, Texts),
    maplist(obstacle_data, Obstacles, Data).

texts(Latest, Texts) :-
    reverse(Latest, Actions),
    maplist(action_text, Actions, Texts).

% The next request starts afresh, so each may take as long again as it took to reach its first plan.
is_enough(End, Seen, Known, Found) :-
    in_world(End, _, world(Budget, Actions, _, _)),
    trie_insert(Seen, Actions),
    Found = found(Earlier, Plans),
    Count is Earlier + 1,
    nb_setarg(1, Found, Count),
    arg(1, Budget, Spent),
    (   Count =< Known
    ->  renew(Budget),
        fail
    ;   texts(Actions, Plan),
        duplicate_term(Plan, Kept),
        nb_linkarg(2, Found, [Kept|Plans]),
        (   Plans == []
        ->  Limit is 2 * Spent + 100,
            nb_setarg(2, Budget, Limit)
        ;   true
        ),
        Count > 4 * Known
    ).

renew(Budget) :-
    arg(1, Budget, Spent),
    limit(search, More),
    Limit is Spent + More,
    nb_setarg(2, Budget, Limit).

execution(Program, S, Steps, [Program-S|Path], End) :-
    (   move(offline, Program, S, Move)
    *-> (   Move = next(Rest, Later)
        ->  stepped(S, Steps, More),
            execution(Rest, Later, More, Path, End)
        ;   Path-End = []-S
        )
    ;   dead_end(Program, S),
        fail
    ).

stepped(S, Steps, More) :-
    called(S),
    More is Steps + 1,
    limit(run, Limit),
    ( More > Limit -> throw(limit("run")) ; true ).

dead_end(Program, S) :-
    in_world(S, _, world(Budget, Actions, _, _)),
    length(Actions, Length),
    \+ ( arg(3, Budget, dead_end(Longest, _, _)), Longest >= Length ),
    obstacles(move(offline, Program, S, _), S, Obstacles),
    \+ ( arg(3, Budget, dead_end(Further, _, _)), Further > Length ),
    nb_setarg(3, Budget, dead_end(Length, Actions, Obstacles)).

online(Program, S, Steps, Horizon, End) :-
    stepped(S, Steps, More),
    in_world(S, Theory, world(Budget, Actions, _, _)),
    renew(Budget),
    (   Horizon > 0,
        event(Theory, Event)
    ->  with_action(Event, S, Later),
        onward(Program, Later, More, Horizon-Actions, S, End)
    ;   move(online, Program, S, Move)
    ->  (   Move = next(Rest, Acted)
        ->  with_results(Actions, Acted, Later),
            onward(Rest, Later, More, Horizon-Actions, S, End)
        ;   End = end(S, "finished", [])
        )
    ;   End = end(S, "stuck", Obstacles),
        obstacles(move(online, Program, S, _), S, Obstacles)
    ).

% Horizon is the number of actions that may yet follow those that were done Earlier, in S.
onward(Program, Later, Steps, Horizon-Earlier, S, End) :-
    in_world(Later, _, world(_, Actions, _, _)),
    left(Actions, Earlier, Horizon, Left),
    (   Horizon =< 0,
        Left < Horizon
    ->  End = end(S, "horizon", [])
    ;   online(Program, Later, Steps, Left, End)
    ).

left(Actions, Earlier, Horizon, Left) :-
    (   same_term(Actions, Earlier)
    ->  Left = Horizon
    ;   Actions = [_|Before],
        Fewer is Horizon - 1,
        left(Before, Earlier, Fewer, Left)
    ).

with_results(Earlier, S, Later) :-
    in_world(S, Theory, world(_, Actions, State, _)),
    (   same_term(Actions, Earlier)
    ->  Later = S
    ;   Actions = [Action|_],
        sensed(Theory, Action, State, Results),
        foldl(with_action, Results, S, Later)
    ).

with_action(Action, S, Later) :-
    world_after(Action, S, World),
    with_world(S, World, Later).

world_after(Action, S, World) :-
    in_world(S, Theory, world(Budget, Actions, Before, _)),
    later_state(Theory, Action, Before, After),
    World = world(Budget, [Action|Actions], After, []).

budget(S, Budget) :- in_world(S, _, world(Budget, _, _, _)).

:- public holds/2, is_decided/2, action/4, is_possible/1, path/3, is_branching/1, marks/3, called/1.

is_branching(_) :- fail.

marks(branch_on(_), _, _) :- refuse(unsupported_construct(branch_on/1, branches)).

holds(Condition, S) :-
    in_world(S, Theory, World),
    World = world(_, _, State, Known),
    (   var(Condition)
    ->  refuse(open_test(Condition))
    ;   \+ ground(Condition)
    ->  each_once(Condition, holds(Theory, Condition, State))
    ;   memberchk(test(Condition, Truth), Known)
    ->  Truth == true
    ;   ( holds(Theory, Condition, State) -> Truth = true ; Truth = false ),
        duplicate_term(test(Condition, Truth), Fact),
        keep(World, Fact),
        Truth == true
    ).

is_decided(_, _).

action(Written, S, Action, Later) :-
    in_world(S, _, World),
    arg(4, World, Known),
    (   \+ ground(Written)
    ->  each_once(Written, tried(Written, S, Later))
    ;   memberchk(action(Written, Found), Known)
    ->  Later = Found
    ;   duplicate_term(Written, Kept),
        ( tried(Kept, S, Found) -> true ; Found = impossible ),
        keep(World, action(Kept, Found)),
        Later = Found
    ),
    Later = world(_, [Action|_], _, _).

tried(Written, S, Later) :-
    in_world(S, Theory, world(_, _, State, _)),
    performed(Theory, Written, State, Found),
    (   ground(Found)
    ->  exact(Found, Exact),
        duplicate_term(Exact, Action)
    ;   refuse(open_action(Found))
    ),
    world_after(Action, S, Later).

% Fact is linked and not copied, so it may hold no binding that backtracking would undo.
keep(World, Fact) :-
    World = world(budget(Spent, _, _, Kept), _, _, Known),
    (   Spent < Kept
    ->  nb_linkarg(4, World, [Fact|Known])
    ;   true
    ).

is_possible(_).

path(Program, S, Path) :- execution(Program, S, 0, Path, _).

called(S) :-
    budget(S, Budget),
    Budget = budget(Spent, Limit, _, _),
    (   Spent < Limit
    ->  More is Spent + 1,
        nb_setarg(1, Budget, More)
    ;   throw(limit("search"))
    ).

% A second proof of the same instance would only repeat the search that follows the first.
each_once(Term, Goal) :-
    term_variables(Term, Variables),
    (   Variables == []
    ->  once(Goal)
    ;   Seen = seen([]),
        call(Goal),
        arg(1, Seen, Earlier),
        \+ ( member(Other, Earlier), Other =@= Variables ),
        duplicate_term(Variables, Kept),
        nb_linkarg(1, Seen, [Kept|Earlier])
    ).
