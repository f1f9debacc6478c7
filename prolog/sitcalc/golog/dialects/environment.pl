:- module(sitcalc_environment,
          [ in_environment/3,           % +Theory, +Seed, :Run
            event/2,                    % +Theory, -Action
            sensed/4                    % +Theory, +Action, +State, -Results
          ]).
:- use_module(library(lists), [member/2]).
:- use_module(library(ordsets), [ord_intersect/2]).
:- use_module('../../theory/names', [theory_names/2]).
:- use_module('../../theory/problems', [refuse/1]).
:- use_module('../../theory/syntax', [exact/2]).
:- use_module('../../theory/theory', [declared_name/4]).
:- use_module('../../theory/memo', [remembered/4]).
:- use_module(calls, [called/2, reachable/3]).
:- use_module(notes, [noted/2]).
:- autoload(indigolog_values, [shown_value/4]).

/** <module> The environment of a simulation under IndiGolog's plain interpreter

The theory's exog_occurs/1 gives events, and its execute/2 the results of sensing. They are run if
they are scripts: if they need neither a terminal nor a device. Otherwise nothing happens unless the
agent does it, and a sensor shows the value that its fluent has.
*/

:- meta_predicate in_environment(+, +, 0).

%!  in_environment(+Theory, +Seed, :Run) is semidet.
%   Whatever a script asserts or retracts is undone after Run.
in_environment(Theory, Seed, Run) :-
    (   is_script(Theory, _)
    ->  findall(Head-Clauses, changeable(Theory, Head, Clauses), Saved),
        set_random(seed(Seed)),
        call_cleanup(once(Run), forall(member(Head-Clauses, Saved), restore(Theory, Head, Clauses)))
    ;   once(Run)
    ).

changeable(Theory, Head, Clauses) :-
    theory_names(Theory, Names),
    ord_intersect([assert, asserta, assertz, retract, retractall], Names),
    declared_name(Theory, predicate, Name, Arity),
    functor(Head, Name, Arity),
    findall((Head :- Body), clause(Theory:Head, Body), Clauses).

restore(Theory, Head, Clauses) :-
    (   findall((Head :- Body), clause(Theory:Head, Body), Now),
        Now =@= Clauses
    ->  true
    ;   retractall(Theory:Head),
        forall(member(Clause, Clauses), assertz(Theory:Clause))
    ).

is_script(Theory, Head) :-
    noted(Theory, environment(Name/Arity, _)),
    functor(Head, Name, Arity),
    declared_name(Theory, option, one_world, 0),
    remembered(Theory, script(Name), reaches_outside(Theory, Name/Arity), false).

reaches_outside(Theory, Root, Truth) :-
    reachable(callee(Theory), [Root], Reached),
    (   member(Name/Arity, Reached),
        \+ declared_name(Theory, predicate, Name, Arity),
        \+ is_contained(Name/Arity)
    ->  Truth = true
    ;   Truth = false
    ).

callee(Theory, Name/Arity, Predicate) :-
    declared_name(Theory, predicate, Name, Arity),
    functor(Head, Name, Arity),
    clause(Theory:Head, Body),
    called(Body, Goal),
    (   callable(Goal)
    ->  functor(Goal, Callee, Count),
        Predicate = Callee/Count
    ;   Predicate = call/1
    ).

is_contained(format/Arity) :- Arity < 3.
is_contained(Name/_) :-
    memberchk(Name, [ true, fail, false, !, =, \=, ==, \==, is, <, =<, >, >=, =:=, =\=, =.., var,
                      nonvar, atom, number, integer, ground, member, memberchk, append, length,
                      nth0, nth1, select, between, succ, assert, asserta, assertz, retract,
                      retractall, random, random_between, random_member, maybe, write, writeln, nl
                    ]).

:- multifile sitcalc_check:finding/3.

sitcalc_check:finding(Theory, "thorough", warning(Place, no_script(Name/Arity))) :-
    noted(Theory, environment(Name/Arity, Place)),
    functor(Head, Name, Arity),
    \+ is_script(Theory, Head).

quietly(Goal) :- with_output_to(string(_), Goal).

%!  event(+Theory, -Action) is semidet.
event(Theory, Action) :-
    is_script(Theory, exog_occurs(_)),
    quietly(Theory:exog_occurs(Written)),
    ground(Written),
    once(Theory:exog_action(Written)),
    exact(Written, Action).

%!  sensed(+Theory, +Action, +State, -Results) is det.
%   Results are the e(Fluent, Value) that Action, which led to State, adds to the history.
sensed(Theory, Action, State, Results) :-
    ignore(( is_script(Theory, execute(_, _)), quietly(Theory:execute(Action, Given)) )),
    findall(e(F, Value),
            ( noted(Theory, dialect(indigolog)),
              Theory:senses(Action, F),
              result(Theory, Action, State, F, Given, Value)
            ),
            Results).

result(Theory, Action, State, F, Given, Value) :-
    (   ground(F-Given)
    ->  exact(Given, Value)
    ;   ground(F),
        shown_value(Theory, F, State, Value),
        Value \== no_value
    ->  true
    ;   refuse(nothing_to_sense(Action, F))
    ).
