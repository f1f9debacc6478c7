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
:- use_module('../../language/fluents', [fluent_instances/3]).
:- use_module('../../language/match', [is_open/1]).
:- use_module('../../theory/memo', [remembered/4]).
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
    valued_goal(Theory, Condition, State, Goal).
sitcalc_conditions:leaf_goal(indigolog, atom(Atom), Theory, State, Goal) :-
    (   ( is_defined(Theory, Atom) ; is_about_history(Theory, Atom) )
    ->  Goal = sitcalc_indigolog_values:atom_holds(Theory, Atom, State)
    ;   valued_goal(Theory, Atom, State, Goal)
    ).

% Goal does what with_values/4 and a call would, with all looked up that needs no state.
valued_goal(Theory, Written, State, Goal) :-
    valued(Theory, State, Written, Term, Goal, Term).

valued(Theory, State, Written, Term, Goal, Rest) :-
    (   var(Written)
    ->  Goal = (sitcalc_indigolog_values:with_values(Theory, State, Written, Term), Rest)
    ;   \+ callable(Written)
    ->  Term-Goal = Written-Rest
    ;   Written =.. [Name|Parts],
        foldl(valued(Theory, State), Parts, Arguments, Goal, Last),
        F =.. [Name|Arguments],
        (   \+ declares(Theory, fluent, F)
        ->  Term-Last = F-Rest
        ;   ground(F),
            instance(values([]), Theory, F)
        ->  Last = (sitcalc_indigolog_values:value(State, Theory, F, Term), Rest)
        ;   Last = (sitcalc_indigolog_values:value_or_itself(Theory, State, F, Term), Rest)
        )
    ).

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

is_defined(_, Atom) :- memberchk(Atom, [poss(_), '$primitive'(_), '$unread'(_), wait_exog_action]).
is_defined(Theory, Atom) :- \+ \+ clause(Theory:proc(Atom, _), _).

:- public atom_holds/3, value/4, value_or_itself/4.

atom_holds(Theory, Atom, State) :-
    (   abbreviates(Theory, Atom, Condition)
    *-> holds(Theory, Condition, State)
    ;   is_about_history(Theory, Atom)
    ->  in_history(Atom, Theory, State)
    ;   with_values(Theory, State, Atom, Goal),
        Theory:Goal
    ).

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
        ( Values = [Only] -> Value = Only ; member(Value, Values) )
    ;   open_value(Theory, F, State, Value)
    ).

%!  history_state(+Actions, -State) is det.
%!  state_after(+Action, +Before, -After) is det.
history_state(Latest, State) :-
    reverse(Latest, Actions),
    foldl(state_after, Actions, history([], none, known([])), State).

state_after(Action, Before, After) :-
    arg(1, Before, Actions),
    After = history([Action|Actions], Before, known([])).

%!  values(+Theory, +Fluent, +State, -Values) is det.
%   None, or one. The plain interpreter also finds a second `initially`, until something is set.
values(Theory, F, State, Values) :-
    State = history(Actions, Before, Known),
    Known = known(Pairs),
    (   memberchk(F-Found, Pairs)
    ->  Values = Found
    ;   looked_up(Actions, Before, Theory, F, Found),
        duplicate_term(F-Found, Pair),
        arg(1, Known, Earlier),
        nb_linkarg(1, Known, [Pair|Earlier]),
        Values = Found
    ).

looked_up([], _, Theory, F, Values) :-
    (   noted(Theory, interpreter(plain))
    ->  findall(Value, Theory:'own initially'(F, Value), Written)
    ;   Theory:rel_fluent(F),
        currently(Theory, F, true)
    ->  Written = [true]
    ;   findall(Value, once(currently(Theory, F, Value)), Written)
    ),
    must_be(ground, Written),
    exact(Written, Exact),
    list_to_set(Exact, Values).
looked_up([Action|Actions], Before, Theory, F, Values) :-
    (   sets(Theory, Action, F, Before, Written)
    ->  ( integer(Written) -> Value = Written ; must_be(ground, Written), exact(Written, Value) ),
        ( Value == no_value -> Values = [] ; Values = [Value] )
    ;   Before = history(_, Earlier, known(Pairs)),
        (   Pairs \== [],
            memberchk(F-Found, Pairs)
        ->  Values = Found
        ;   looked_up(Actions, Earlier, Theory, F, Values)
        )
    ).

% The current interpreter lists all initial facts at once, so `initially(p(X), true) :- X \= a`
% gives none. Where it could not, each is asked for by itself.
currently(Theory, F, Value) :-
    remembered(Theory, currently, listed_at_once(Theory), IsListed),
    (   IsListed == true
    ->  Theory:'$currently'(F, Value)
    ;   Theory:'own initially'(F, Value)
    ).

listed_at_once(Theory, IsListed) :-
    Listing = findall('$currently'(F, Value), Theory:'own initially'(F, Value), Facts),
    (   catch(call_with_inference_limit(Listing, 5 000 000, Result), error(_, _), fail),
        Result \== inference_limit_exceeded
    ->  retractall(Theory:'$currently'(_, _)),
        forall(member(Fact, Facts), assertz(Theory:Fact)),
        IsListed = true
    ;   IsListed = false
    ).

sets(Theory, Action, F, Before, Value) :-
    Theory:'$law'(Action, F, Value, Condition),
    ( Condition == true -> true ; holds(Theory, Condition, Before) ).

% The instances that were set last come first.
open_value(Theory, F, history([], _, _), Value) :-
    (   noted(Theory, interpreter(plain))
    ->  Theory:'own initially'(F, Value)
    ;   currently(Theory, F, Value)
    ).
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
        ( Condition == true -> true ; holds(Theory, Condition, State) )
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
