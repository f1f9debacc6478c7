:- module(sitcalc_golog_requests,
          [ golog_request/4             % +Name, +Theory, +Arguments, -Data
          ]).
:- use_module('dialects/words', []).
:- autoload(execution, [run_data/4]).
:- autoload(moves, [program_data/3, moves_data/6]).
:- autoload(survey, [survey_data/4]).
:- autoload('dialects/projection', [projection_data/5]).

/** <module> What Python may ask about Golog programs and dialects
*/

%!  golog_request(+Name, +Theory, +Arguments, -Data) is det.
golog_request(program, Theory, [Text], Data) :-
    program_data(Theory, Text, Data).
golog_request(moves, Theory, [Program, When, Answers, Count], Data) :-
    moves_data(Theory, Program, When, Answers, Count, Data).
golog_request(run, Theory, [Request|Arguments], Data) :-
    run_data(Request, Theory, Arguments, Data).
golog_request(project, Theory, [Actions, Order, Fluents], Data) :-
    projection_data(Theory, Actions, Order, Fluents, Data).
golog_request(survey, Theory, [Subject|Arguments], Data) :-
    survey_data(Subject, Theory, Arguments, Data).
