:- module(sitcalc_dialects, []).
:- use_module(library(apply), [exclude/3]).
:- use_module(library(lists), [member/2]).
:- autoload('dialects/translate', [translated/3]).

/** <module> The way in to the Golog dialects

A glance at the text comes first, so that loading a native theory loads nothing of the dialects.
*/

:- multifile sitcalc_load:translate/3.

sitcalc_load:translate(Theory, Sources, Items) :-
    once(( member(source(_, Whole), Sources),
           without_rows(Whole, Text),
           sign(Sign),
           sub_atom_icasechk(Text, _, Sign),       % much faster than sub_string/5
           sub_string(Text, _, _, _, Sign)
         )),
    translated(Theory, Sources, Items).

% The rows of tables may be most of a text, and are no sign of a dialect.
without_rows(Whole, Text) :-
    split_string(Whole, "\n", "", Parts),
    exclude(is_row, Parts, Lines),
    atomics_to_string(Lines, Text).

is_row(Line) :- sub_string(Line, 0, _, _, "define(").

sign(Sign) :- member(Sign, ["do(", "result(", "s0", "proc(", "_action(", "_fluent(", "prob0("]).
sign("agentAction(").
% The theory may be in the files that this one reads.
sign(Sign) :- member(Sign, [":- [", ":-[", "consult(", "include(", "ensure_loaded("]).
