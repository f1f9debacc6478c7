:- module(sitcalc_indigolog_values,
          [ history_state/2,            % +Actions, -State
            state_after/3,              % +Action, +Before, -After
            values/4,                   % +Theory, +Fluent, +State, -Values
            shown_value/4,              % +Theory, +Fluent, +State, -Value
            performed_in/4,             % +Theory, ?Written, +State, -Action
            abbreviates/3,              % +Theory, +Atom, -Condition
            is_about_history/2,         % +Theory, +Atom
            is_prolog_goal/2,           % +Theory, +Condition
            with_values/4,              % +Theory, +State, +Written, -Term
            is_named_in/2               % +Theory, +Action
          ]).
:- use_module(library(apply), [foldl/4]).
:- use_module(library(lists), [list_to_set/2, member/2, reverse/2]).
:- use_module('../../language/lookup', [fluent_instances/3]).
:- use_module('../../language/match', [is_open/1]).
:- use_module('../../theory/problems', [refuse/1]).
:- use_module('../../theory/syntax', [exact/2]).
:- use_module('../../theory/theory', [declares/3, body_goal/2]).
:- use_module('../syntax', [connective/2]).
:- use_module(conditions, [holds/3, packed/2]).
:- use_module(notes, [noted/2]).

/** <module> IndiGolog's `holds` and `has_val`

An atomic condition is a procedure, or else a Prolog goal in which each fluent stands for its value.
The goal fails if one has no value. A state is one of:

    history(Actions, Before, Known)     the last action first; Known has the values found so far
    values(FluentValuePairs)            one world of many, with `no_value` for none
    symbolic                            for unfolding
*/

:- set_prolog_flag(optimise, true).

:- multifile sitcalc_conditions:leaf_goal/5.

sitcalc_conditions:leaf_goal(indigolog, whole(Condition), Theory, State, Goal) :-
    is_prolog_goal(Theory, Condition),
    Goal = sitcalc_indigolog_values:goal_holds(Theory, Condition, State).
sitcalc_conditions:leaf_goal(indigolog, atom(Atom), Theory, State, Goal) :-
    Goal = sitcalc_indigolog_values:atom_holds(Theory, Atom, State).

%!  is_prolog_goal(+Theory, +Condition) is semidet.
%   Prolog's own connectives are none of IndiGolog's, so all their fluents must have values.
is_prolog_goal(Theory, Condition) :-
    is_control(Condition),
    \+ ( leaf(Condition, Leaf),
         ( connective(Leaf, _) ; is_about_history(Theory, Leaf) ; is_defined(Theory, Leaf) )
       ).

is_control((_, _)).
is_control((_ ; _)).
is_control(\+ _).
is_control(not(_)).

leaf(Condition, Leaf) :-
    body_goal(Condition, Goal),
    ( Goal = not(Inner) -> leaf(Inner, Leaf) ; Leaf = Goal ).

is_defined(_, poss(_)).
is_defined(Theory, Atom) :- clause(Theory:proc(Atom, _), _).

:- public atom_holds/3, goal_holds/3.

atom_holds(Theory, Atom, State) :-
    (   abbreviates(Theory, Atom, Condition)
    *-> holds(Theory, Condition, State)
    ;   is_about_history(Theory, Atom)
    ->  in_history(Atom, Theory, State)
    ;   goal_holds(Theory, Atom, State)
    ).

goal_holds(Theory, Written, State) :-
    with_values(Theory, State, Written, Goal),
    Theory:Goal.

%!  abbreviates(+Theory, +Atom, -Condition) is nondet.
abbreviates(Theory, '$primitive'(Action), true) :- !, Theory:prim_action(Action).
abbreviates(Theory, poss(Action), Condition) :-
    !,
    (   Theory:poss(Action, Written),
        ( Written = '$holds'(Condition) ; Written == true, Condition = true )
    ;   Condition = false
    ).
abbreviates(_, '$unread'(Axiom), _) :- !, refuse(unread_axiom(Axiom, effects)).
abbreviates(Theory, wait_exog_action, _) :-
    \+ declares(Theory, _, wait_exog_action),
    refuse(unsupported_construct(wait_exog_action/0, environment)).
abbreviates(Theory, Atom, Condition) :-
    Theory:proc(Atom, Condition),
    ( noted(Theory, interpreter(current)) -> ! ; true ).

%!  is_about_history(+Theory, +Atom) is semidet.
is_about_history(Theory, Atom) :-
    about_history(Atom),
    \+ declares(Theory, _, Atom).

about_history(know(_)).
about_history(kwhether(_)).
about_history(done(_)).

in_history(know(F), Theory, State) :-
    with_values(Theory, State, F, _).
in_history(done(Action), _, State) :-
    actions(State, done/1, Actions),
    member(Action, Actions).
in_history(kwhether(F), Theory, State) :-
    actions(State, kwhether/1, Actions),
    (   member(Action, Actions),
        ( Theory:senses(Action, F) ; Action = e(F, _) )
    ->  true
    ;   Theory:'own initially'(F, _)
    ).

actions(history(Actions, _, _), _, Actions).
actions(values(_), Name, _) :- refuse(needs_one_world(Name)).

%!  with_values(+Theory, +State, +Written, -Term) is nondet.
%   Fluents are replaced from the inside out. One with variables stands for each of its instances.
with_values(Theory, State, Written, Term) :-
    (   atom(Written)
    ->  value_or_itself(Theory, State, Written, Term)
    ;   compound(Written),
        Written \= '$term'(_)
    ->  compound_name_arguments(Written, Name, Parts),
        each_with_values(Parts, Theory, State, Arguments),
        compound_name_arguments(F, Name, Arguments),
        value_or_itself(Theory, State, F, Term)
    ;   Term = Written
    ).

each_with_values([], _, _, []).
each_with_values([Part|Parts], Theory, State, [Term|Terms]) :-
    with_values(Theory, State, Part, Term),
    each_with_values(Parts, Theory, State, Terms).

value_or_itself(Theory, State, F, Term) :-
    (   declares(Theory, fluent, F),
        instance(State, Theory, F)
    *-> value(State, Theory, F, Term)
    ;   Term = F
    ).

instance(State, Theory, F) :-
    (   State == symbolic,
        is_open(F)
    ->  throw(open_fluent(F))
    ;   ground(F)
    ->  once(( Theory:fluent(F) ; Theory:fluent(F, _) ))
    ;   State = history(_, _, _)
    ->  Theory:fluent(F)
    ;   fluent_instances(Theory, F, Fluents)
    ->  member(F, Fluents)
    ;   refuse(unlisted_reads(F))
    ).

value(values(Pairs), _, F, Value) :- memberchk(F-Value, Pairs), Value \== no_value.
value(symbolic, _, F, '$term'(fluent(F))).
value(history(Actions, Before, Known), Theory, F, Value) :-
    State = history(Actions, Before, Known),
    (   ground(F)
    ->  values(Theory, F, State, Values),
        member(Value, Values)
    ;   open_value(Theory, F, State, Value)
    ).

%!  history_state(+Actions, -State) is det.
%!  state_after(+Action, +Before, -After) is det.
history_state(Latest, State) :-
    reverse(Latest, Actions),
    foldl(state_after, Actions, history([], none, known([])), State).

state_after(Action, Before, history([Action|Actions], Before, known([]))) :-
    arg(1, Before, Actions).

%!  values(+Theory, +Fluent, +State, -Values) is det.
%   None, or one. The plain interpreter also finds a second `initially`, until something is set.
values(Theory, F, State, Values) :-
    arg(3, State, Known),
    (   is_known(Known, F, Found)
    ->  Values = Found
    ;   looked_up(State, Theory, F, Found),
        duplicate_term(F-Found, Pair),
        arg(1, Known, Earlier),
        nb_linkarg(1, Known, [Pair|Earlier]),
        Values = Found
    ).

is_known(known(Pairs), F, Values) :- memberchk(F-Values, Pairs).

looked_up(history([], _, _), Theory, F, Values) :-
    findall(Value, Theory:'own initially'(F, Value), Written),
    must_be(ground, Written),
    exact(Written, Exact),
    list_to_set(Exact, All),
    (   noted(Theory, interpreter(plain))
    ->  Values = All
    ;   memberchk(true, All),
        Theory:rel_fluent(F)
    ->  Values = [true]
    ;   All = [First|_]
    ->  Values = [First]
    ;   Values = []
    ).
looked_up(history([Action|_], Before, _), Theory, F, Values) :-
    (   sets(Theory, Action, F, Before, Written)
    ->  must_be(ground, Written),
        exact(Written, Value),
        ( Value == no_value -> Values = [] ; Values = [Value] )
    ;   arg(3, Before, Known),
        is_known(Known, F, Found)
    ->  Values = Found
    ;   looked_up(Before, Theory, F, Values)
    ).

sets(Theory, Action, F, Before, Value) :-
    Theory:'$law'(Action, F, Value, Condition),
    ( Condition == true -> true ; holds(Theory, Condition, Before) ).

% The instances that were set last come first.
open_value(Theory, F, history([], _, _), Value) :-
    Theory:'own initially'(F, Value).
open_value(Theory, F, history([Action|Actions], Before, Known), Value) :-
    (   sets(Theory, Action, F, Before, Set),
        (   ground(F)
        ->  values(Theory, F, history([Action|Actions], Before, Known), [Value])
        ;   Value = Set,
            Value \== no_value
        )
    ;   open_value(Theory, F, Before, Value),
        \+ sets(Theory, Action, F, Before, _)
    ).

%!  shown_value(+Theory, +Fluent, +State, -Value) is det.
%   The one value that Fluent has in the theory language.
shown_value(_, '$history', history(Actions, _, _), Value) :-
    !,
    packed(Actions, Value).
shown_value(Theory, F, State, Value) :-
    (   values(Theory, F, State, [First|_])
    ->  Value = First
    ;   Theory:rel_fluent(F)
    ->  Value = false
    ;   Value = no_value
    ).

%!  performed_in(+Theory, ?Written, +State, -Action) is nondet.
performed_in(Theory, Written, State, Action) :-
    (   compound(Written),
        \+ is_named_in(Theory, Written)
    ->  compound_name_arguments(Written, Name, Parts),
        each_with_values(Parts, Theory, State, Arguments),
        compound_name_arguments(Action, Name, Arguments)
    ;   Action = Written
    ),
    (   nonvar(Action),
        noted(Theory, built_in_action(Action))
    ->  Theory:action(Action)
    ;   ( ground(Action) -> once(Theory:prim_action(Action)) ; Theory:prim_action(Action) ),
        Theory:'own poss'(Action, Condition),
        holds(Theory, Condition, State)
    ).

%!  is_named_in(+Theory, +Action) is semidet.
%   The fluents in Action stand for themselves. The plain interpreter takes any action as written.
is_named_in(Theory, Action) :-
    (   noted(Theory, built_in_action(Action))
    ->  true
    ;   noted(Theory, interpreter(plain)),
        \+ noted(Theory, native(_, _)),
        \+ \+ catch(Theory:prim_action(Action), error(_, _), fail)
    ).
