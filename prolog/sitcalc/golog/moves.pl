:- module(sitcalc_moves,
          [ program_data/3,             % +Theory, +Text, -Data
            moves_data/6                % +Theory, +Program, +When, +Answers, +Count, -Data
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [reverse/2]).
:- use_module('../bridge/wire', [problem_data/2]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/syntax', [spelt/2]).
:- use_module(actions, [chosen/3]).
:- use_module(conditions, [surely/2, possibly/2, confirmed/2]).
:- use_module(drawn, [must_be_unused/3]).
:- use_module(syntax,
              [read_program/3, action_text/2, obstacle_data/2, stored_text/2, stored_term/2]).
:- use_module(transitions, [situation/5, in_world/3, running/2, move/4, obstacles/3, blocked/2]).
:- use_module('dialects/notes', [noted/2]).

/** <module> The next moves of a program, for an agent whose beliefs Python keeps

This is a solver for transitions.pl. Whatever a move depends on is asked of Python, as conditions.pl
says. A world is the Answers so far, or after(Action, Answers). Python keeps a program as the text
of Running-Program.

For a policy the Answers begin with `branching`. Then what the agent does not know blocks a move,
where in a plan it is an error, since a policy may choose to find it out first.
*/

%!  program_data(+Theory, +Text, -Data) is det.
%   Data is the program as moves_data/6 takes it.
program_data(Theory, Text, Data) :-
    forall(noted(Theory, unread(Axiom, programs, Place)),
           throw(sitcalc(Place, unread_axiom(Axiom, programs)))),
    read_program(Theory, Text, Program),
    situation(Theory, sitcalc_moves, Running, [], _),
    stored_text(Running-Program, Data).

%!  moves_data(+Theory, +Program, +When, +Answers, +Count, -Data) is det.
%   Data has up to Count moves in order, and then why there are no more: ["end", Obstacles],
%   ["more"], ["ask"|Question] or ["error", Problem]. A move is [] or [Action, Rest], with "" for a
%   test. The action may be impossible.
moves_data(Theory, Text, WhenName, Given, Count, [Moves, Reason]) :-
    stored_term(Text, Running-Program),
    (   WhenName == "branching"
    ->  When-Answers = offline-[branching|Given]
    ;   atom_string(When, WhenName),
        Answers = Given
    ),
    situation(Theory, sitcalc_moves, Running, Answers, S),
    Found = found([]),
    Search = obstacles(( move(When, Program, S, Move), is_last(Move, Found, Count) ), S, Obstacles),
    catch(call_with_inference_limit(at(query, Search), 3 000 000, Result), Exception, true),
    arg(1, Found, Reversed),
    reverse(Reversed, Moves),
    (   Result == inference_limit_exceeded
    ->  reason(sitcalc(query, no_step), Reason)
    ;   nonvar(Exception)
    ->  reason(Exception, Reason)
    ;   length(Moves, Count)
    ->  Reason = ["more"]
    ;   maplist(obstacle_data, Obstacles, Data),
        Reason = ["end", Data]
    ).

is_last(Move, Found, Count) :-
    move_data(Move, Data),
    arg(1, Found, Earlier),
    \+ memberchk(Data, Earlier),
    nb_setarg(1, Found, [Data|Earlier]),
    length([Data|Earlier], Count).

move_data(done, []).
move_data(next(Rest, Later), [Action, Text]) :-
    (   in_world(Later, Theory, after(Done, _))
    ->  must_be_unused(Theory, Done, Rest)
    ;   true
    ),
    last_action(Later, Action, _),
    running(Later, Running),
    stored_text(Running-Rest, Text).

last_action(S, Text, context(Theory, Answers)) :-
    in_world(S, Theory, World),
    (   World = after(Action, Answers)
    ->  action_text(Action, Text)
    ;   Text-Answers = ""-World
    ).

reason(Exception, Reason) :-
    (   Exception = ask(Question)
    ->  Reason = ["ask"|Question]
    ;   Exception = sitcalc(_, _)
    ->  problem_data(Exception, Problem),
        Reason = ["error", Problem]
    ;   throw(Exception)
    ).

:- public holds/2, is_decided/2, action/4, is_possible/1, path/3, is_branching/1, marks/3, called/1.

holds(Condition, S) :-
    in_world(S, Theory, Answers),
    surely(context(Theory, Answers), Condition).

is_decided(Condition, S) :-
    in_world(S, Theory, Answers),
    (   possibly(context(Theory, Answers), Condition)
    ->  unknown(Condition, S)
    ;   true
    ).

unknown(Term, S) :- ( is_branching(S) -> blocked(S, unknown(Term)) ; refuse(uncertain(Term)) ).

is_branching(S) :- in_world(S, _, [branching|_]).

action(Written, S, Action, after(Action, Answers)) :-
    in_world(S, Theory, Answers),
    catch(chosen(context(Theory, Answers), Written, Exact),
          sitcalc(_, uncertain(Term)),
          unknown(Term, S)),
    (   noted(Theory, dialect(_))
    ->  Action = Exact
    ;   spelt(Exact, Action)
    ).

is_possible(Later) :-
    last_action(Later, Action, Context),
    ( Action == "" -> true ; confirmed(Context, ["possible", Action]) ).

path(Rest, Later, []) :-
    last_action(Later, _, Context),
    move_data(next(Rest, Later), Move),
    confirmed(Context, ["finishes"|Move]).

% At its horizon DT-Golog's `bp` takes `nil` for the end of the whole program.
marks(nil, S, after(nil, Answers)) :-
    is_branching(S),
    in_world(S, Theory, Answers),
    noted(Theory, interpreter(dtgolog)).
% sGolog assumes each answer in turn. Elsewhere the agent has seen it, and need only know it.
marks(branch_on(P), S, World) :-
    in_world(S, Theory, Answers),
    (   \+ is_branching(S)
    ->  refuse(unsupported_construct(branch_on/1, branches))
    ;   noted(Theory, mentions(assm/2))
    ->  (   holds(sensed(P), S)
        *-> World = after(branch_on(P), Answers)
        ;   blocked(S, test(sensed(P)))
        )
    ;   ( holds(P, S) -> true ; is_decided(P, S) ),
        World = Answers
    ).

called(_).
