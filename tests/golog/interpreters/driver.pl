% Runs each program/1 under the interpreter that is loaded, and prints a line of JSON for it: the
% run of IndiGolog's main loop, and the first few executions. A run that is too long is null.
:- use_module(library(http/json)).
:- dynamic interrupts_running/0.

main(Style) :-
    ( Style == current -> initialize(evaluator) ; true ),
    forall(program(Program),
           ( bounded(run(Style, Program, []), Run),
             bounded(plans(Style, Program), Plans),
             json_write(current_output, [Run, Plans], [width(0)]),
             nl
           )).

bounded(Goal, Result) :-
    retractall(interrupts_running),
    (   call_with_inference_limit(call(Goal, Found), 60 000, Outcome),
        Outcome \== inference_limit_exceeded
    ->  Result = Found
    ;   Result = @(null)
    ).

run(Style, Program, History, Run) :-
    Style \== reiter,
    (   Style == current, final(Program, History)
    ->  ended(History, true, Run)
    ;   trans(Program, History, Rest, Later)
    ->  with_result(Style, History, Later, Sensed),
        run(Style, Rest, Sensed, Run)
    ;   final(Program, History)
    ->  ended(History, true, Run)
    ;   ended(History, false, Run)
    ).

with_result(Style, History, Later, Sensed) :-
    (   Later = [Action|History],
        senses(Action, Fluent)
    ->  once(holds(Fluent = Value, Later)),
        ( Style == current -> Result = e(Action, Value) ; Result = e(Fluent, Value) ),
        Sensed = [Result|Later]
    ;   Sensed = Later
    ).

ended(History, IsFinished, [Text, @(IsFinished)]) :- actions(History, Text).

plans(Style, Program, Plans) :-
    findall(Text, limit(4, distinct(Text, plan(Style, Program, Text))), Plans).

plan(reiter, Program, Text) :- !, do(Program, s0, S), history(S, History), actions(History, Text).
plan(_, Program, Text) :- findpath(Program, [], Path), last(Path, History), actions(History, Text).

history(s0, []).
history(do(Action, S), [Action|History]) :- history(S, History).

is_mark(Action) :- memberchk(Action, [e(_, _), start_interrupts, stop_interrupts, trans(_)]).

actions(History, Text) :-
    reverse(History, All),
    exclude(is_mark, All, Actions),
    maplist(term_to_atom, Actions, Names),
    atomic_list_concat(Names, ' ', Atom),
    atom_string(Atom, Text).
