:- module(sitcalc_repl,
          [ use_theory/1,               % +Files
            use_binding/2,              % +Name, +Value
            ask/3,                      % +Query, +Arguments, -Answer
            ask_each/3                  % +Query, +Arguments, -Answer
          ]).
:- use_module(library(apply), [maplist/2, maplist/3]).
:- use_module(library(error), [must_be/2]).
:- use_module(child).

/** <module> The session behind library(sitcalc)

Each query names the theory that it is about, so a child that was restarted after an interrupt needs
no state from the one before.
*/

% The folder, the files, how many times they were asked for, and the parameters that are set.
:- dynamic session/4.

%!  use_theory(+Files) is det.
%   The session keeps a faulty theory too, so that make/0 can pick up the mended one.
use_theory(Files) :-
    (   is_list(Files)
    ->  maplist(file_path, Files, Paths)
    ;   maplist(file_path, [Files], Paths)
    ),
    working_directory(Here, Here),
    atom_string(Here, Folder),
    reload(Folder, Paths, []).

file_path(File, Path) :-
    format(string(Written), "~w", [File]),
    string_concat(Written, ".pl", Suffixed),
    (   \+ exists_file(Written),
        exists_file(Suffixed)
    ->  Path = Suffixed
    ;   Path = Written
    ).

reload(Folder, Paths, Bindings) :-
    flag(sitcalc_version, Version, Version + 1),
    retractall(session(_, _, _, _)),
    assertz(session(Folder, Paths, Version, Bindings)),
    ask(load, [], _).

:- multifile prolog:make_hook/2.

prolog:make_hook(before, _) :-
    once(session(Folder, Paths, _, Bindings)),
    catch(reload(Folder, Paths, Bindings), sitcalc_error(Kind, Message),
          print_message(error, sitcalc_error(Kind, Message))),
    fail.

%!  use_binding(+Name, +Value) is det.
use_binding(Name, Value) :-
    current_session([Folder, Paths, Version, Earlier]),
    maplist(source_text, [Name, Value], Binding),
    converse(["load", [Folder, Paths, Version, [Binding|Earlier]]], _),
    retractall(session(_, _, _, _)),
    assertz(session(Folder, Paths, Version, [Binding|Earlier])).

current_session([Folder, Paths, Version, Bindings]) :-
    (   session(Folder, Paths, Version, Bindings)
    ->  true
    ;   throw(sitcalc_error(setup, "no theory is loaded. Load one with load_theory(File)."))
    ).

%!  ask(+Query, +Arguments, -Answer) is semidet.
%   Each of Arguments is term(T), terms(List), history(H) or text(String).
ask(Query, Arguments, Answer) :-
    current_session(Session),
    maplist(argument_data, Arguments, Data),
    atom_string(Query, Name),
    converse([Name, Session|Data], Text),
    term_string(Found, Text, [module(sitcalc_operators), double_quotes(string)]),
    Answer = Found.

%!  ask_each(+Query, +Arguments, -Answer) is nondet.
%   Query starts a search in the child, which goes on only when we backtrack.
ask_each(Query, Arguments, Answer) :-
    ask(Query, Arguments, Search),
    repeat,
    ask(next, [text(Search)], Next),
    (   Next == []
    ->  !,
        fail
    ;   Next = [Answer]
    ).

argument_data(text(Text), Text).
argument_data(term(Term), Text) :- source_text(Term, Text).
argument_data(terms(Terms), Texts) :- maplist(source_text, Terms, Texts).
argument_data(history(History), Text) :-
    (   string(History)
    ->  Text = History
    ;   copy_term(History, Copy),
        oldest_first(Copy, [], Actions),
        term_variables(Actions, Blanks),
        maplist(=('$VAR'('_')), Blanks),
        written(Actions, Text)
    ).

oldest_first(History, Later, Actions) :-
    (   History == s0
    ->  Actions = Later
    ;   subsumes_term(do(_, _), History)
    ->  History = do(Action, Before),
        oldest_first(Before, [Action|Later], Actions)
    ;   Later == [],
        is_list(History)
    ->  Actions = History
    ;   throw(sitcalc_error(query, "a history is a list of actions, or `do(Action, s0)`"))
    ).

source_text(Term, Text) :-
    (   string(Term)
    ->  Text = Term
    ;   copy_term(Term, Copy, _),
        numbervars(Copy, 0, _, [singletons(true)]),
        written(Copy, Text)
    ).

written(Term, Text) :-
    must_be(acyclic, Term),
    Options = [quoted(true), numbervars(true), module(sitcalc_operators), spacing(next_argument)],
    format(string(Text), "~W", [Term, Options]).

:- multifile prolog:message//1.

prolog:message(sitcalc_error(_, Message)) -->
    [ '~w'-[Message] ].
prolog:message(unhandled_exception(sitcalc_error(_, Message))) -->
    [ '~w'-[Message] ].
