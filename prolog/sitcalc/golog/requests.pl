:- module(sitcalc_golog_requests,
          [ golog_request/4             % +Name, +Theory, +Arguments, -Data
          ]).
:- autoload(transitions, [program_data/3, moves_data/5]).
:- autoload('dialects/projection', [projection_data/5]).
:- autoload(survey, [survey_data/4]).

/** <module> What Python may ask about Golog programs and dialects
*/

%!  golog_request(+Name, +Theory, +Arguments, -Data) is det.
golog_request(program, Theory, [Text], Data) :-
    program_data(Theory, Text, Data).
golog_request(moves, Theory, [Program, Answers, Count], Data) :-
    moves_data(Theory, Program, Answers, Count, Data).
golog_request(project, Theory, [Actions, Order, Fluents], Data) :-
    projection_data(Theory, Actions, Order, Fluents, Data).
golog_request(survey, Theory, [Subject|Arguments], Data) :-
    survey_data(Subject, Theory, Arguments, Data).
