:- module(sitcalc_dialects, []).
:- use_module(library(lists), [member/2]).
:- autoload('dialects/translate', [translated/3]).

/** <module> The way in to the Golog dialects

A glance at the text comes first, so that loading a native theory loads nothing of the dialects.
*/

:- multifile sitcalc_load:translate/3.

sitcalc_load:translate(Theory, Sources, Items) :-
    once(( member(source(_, Text), Sources),
           sign(Sign),
           sub_atom_icasechk(Text, _, Sign),       % much faster than sub_string/5
           sub_string(Text, _, _, _, Sign)
         )),
    translated(Theory, Sources, Items).

sign(Sign) :- member(Sign, ["do(", "result(", "s0", "proc(", "_action(", "_fluent(", "prob0("]).
sign("agentAction(").
% The theory may be in the files that this one reads.
sign(Sign) :- member(Sign, [":- [", ":-[", "consult(", "include(", "ensure_loaded("]).
