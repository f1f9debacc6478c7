:- module(sitcalc_child,
          [ converse/2                  % +Query, -Answer
          ]).
:- use_module(library(lists), [member/2]).
:- use_module(library(process), [process_create/3, process_kill/2, process_wait/2]).
:- use_module(serve, [serve/2]).
:- use_module(wire, [data_text/2]).

/** <module> The Python process that serves the REPL

We send a query as one line of JSON. The child may put any number of requests to serve/2 before it
ends the conversation with a line `answer(Text)` or `failure(Kind, Message)`. A conversation that is
cut short would leave the two out of step, so the child is then ended, and the next query starts
another.
*/

:- dynamic child/3.

%!  converse(+Query, -Answer) is det.
%   Query is data as in wire.pl, and Answer is a string. Throws sitcalc_error(Kind, Message).
converse(Query, Answer) :-
    data_text(Query, Line),
    with_mutex(sitcalc_child, interruptible(conversation(Line, Ending))),
    (   Ending = failure(Kind, Message)
    ->  throw(sitcalc_error(Kind, Message))
    ;   Ending = answer(Answer)
    ).

:- meta_predicate interruptible(0).

% Ctrl-C ends the query at once, rather than offering the tracer.
interruptible(Goal) :-
    setup_call_catcher_cleanup(
        on_signal(int, Usual, interrupted),
        once(Goal),
        Catcher,
        ( on_signal(int, _, Usual),
          ( Catcher == exit -> true ; stop_child )
        )).

:- public interrupted/1.

interrupted(_) :-
    nl(user_error),
    abort.

% A child that was ended while it was idle is replaced.
conversation(Line, Ending) :-
    child(_, From, To),
    (   heard_after(Line, From, To, Heard)
    ->  !,
        talk(Heard, From, To, Ending)
    ;   stop_child,
        fail
    ).
conversation(Line, Ending) :-
    new_child(From, To),
    reply(Line, From, To, Ending).

talk(Heard, From, To, Ending) :-
    (   ( string_concat("answer(", _, Heard) ; string_concat("failure(", _, Heard) )
    ->  term_string(Ending, Heard, [module(system), double_quotes(string)])
    ;   findall(Reply, serve(Heard, Reply), [Line]),
        reply(Line, From, To, Ending)
    ).

reply(Line, From, To, Ending) :-
    (   heard_after(Line, From, To, Heard)
    ->  talk(Heard, From, To, Ending)
    ;   throw(sitcalc_error(setup, "the Python process that does the numerics has stopped"))
    ).

% Fails if the child has gone.
heard_after(Line, From, To, Heard) :-
    catch(( format(To, "~s~n", [Line]), flush_output(To) ), error(io_error(_, _), _), fail),
    read_string(From, "\n", "", End, Heard),
    End \== -1.

new_child(From, To) :-
    (   python(Python),
        started(Python, From, To)
    ->  true
    ;   throw(sitcalc_error(setup, "no Python with the package sitcalc was found. Install it \c
                                    with pip, or set SITCALC_PYTHON to a Python that has it."))
    ).

% A Python without the package ends before it says that it is ready.
started(Python, From, To) :-
    Start = "import importlib.util as u, runpy; u.find_spec('sitcalc') and \c
             runpy.run_module('sitcalc.cli.repl', run_name='__main__')",
    Options = [stdin(pipe(To)), stdout(pipe(From)), process(Pid), detached(true), cwd(/)],
    catch(process_create(Python, ['-c', Start], Options), error(_, _), fail),
    assertz(child(Pid, From, To)),
    set_stream(To, encoding(utf8)),
    set_stream(From, encoding(utf8)),
    (   read_string(From, "\n", "\r", _, "ready")
    ->  true
    ;   stop_child,
        fail
    ).

% That of the checkout or the environment which holds this file, and then those on the PATH.
python(Python) :-
    getenv('SITCALC_PYTHON', Python),
    !.
python(Python) :-
    module_property(sitcalc_child, file(Here)),
    member(Relative, [ '../../../.venv/bin/python', '../../../../../../../bin/python',
                       '../../../.venv/Scripts/python.exe', '../../../../../../Scripts/python.exe'
                     ]),
    absolute_file_name(Relative, Python, [relative_to(Here)]).
python(path(Name)) :-
    member(Name, [python3, python]).

stop_child :-
    forall(retract(child(Pid, From, To)),
           ( catch(process_kill(Pid, kill), error(_, _), true),
             process_wait(Pid, _),
             close(To, [force(true)]),
             close(From, [force(true)])
           )).
