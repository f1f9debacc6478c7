:- module(sitcalc_repl,
          [ use_theory/1,               % +Files
            use_binding/2,              % +Name, +Value
            ask/3,                      % +Query, +Arguments, -Answer
            ask_each/3                  % +Query, +Arguments, -Answer
          ]).
:- use_module(library(apply), [maplist/2, maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module(library(occurs), [sub_term/2]).
:- use_module(child, [converse/2]).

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
    (   ground(File)
    ->  format(string(Written), "~w", [File])
    ;   throw(sitcalc_error(theory, "load_theory needs the name of a file, such as 'wall.pl'"))
    ),
    string_concat(Written, ".pl", Suffixed),
    (   member(Path, [Written, Suffixed]),
        access_file(Path, exist),
        \+ exists_directory(Path)
    ->  true
    ;   string_concat(Written, ": there is no such file", Message),
        throw(sitcalc_error(theory, Message))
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
    (   acyclic_term(Arguments)
    ->  true
    ;   throw(sitcalc_error(query, "a query may not be a cyclic term"))
    ),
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
    (   is_text(History)
    ->  atom_string(History, Text)
    ;   copy_term(History, Copy),
        oldest_first(Copy, [], Actions),
        term_variables(Actions, Blanks),
        maplist(=('$VAR'('_')), Blanks),
        maplist(source_text, Actions, Texts),
        atomic_list_concat(Texts, ', ', Joined),
        atomics_to_string(['[', Joined, ']'], Text)
    ).

% A string, or an atom such as 'h < 3' that is more than a name.
is_text(Term) :- string(Term), !.
is_text(Term) :-
    atom(Term),
    sub_atom(Term, _, 1, _, Sign),
    memberchk(Sign, [<, =, >, '(']),
    !.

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
    (   is_text(Term)
    ->  atom_string(Term, Text)
    ;   copy_term(Term, Copy, _),
        numbervars(Copy, 0, _, [singletons(true)]),
        written(Copy, Text)
    ).

written(Term, Text) :-
    forall(sub_term(Part, Term), must_be_unsigned(Part)),
    Options = [quoted(true), numbervars(true), module(sitcalc_operators), spacing(next_argument)],
    format(string(Text), "~W", [Term, Options]).

% The toplevel reads `-2**2` and `(-2)**2` as one term, so which was meant cannot be told.
must_be_unsigned(Term) :-
    (   compound(Term),
        memberchk(Term, [Base ** Exponent, Base ^ Exponent]),
        ( number(Base), Base < 0 ; Base = -_ ),
        \+ ( integer(Exponent), Exponent mod 2 =:= 1 )
    ->  throw(sitcalc_error(query, "Prolog reads `-2**2` as `(-2)**2`, and `-(X)**2` likewise. \c
                                    Write `-(2**2)` or `(0 - 2)**2`, or give a string."))
    ;   true
    ).

:- multifile prolog:message//1.

prolog:message(sitcalc_error(_, Message)) -->
    [ '~w'-[Message] ].
prolog:message(unhandled_exception(sitcalc_error(_, Message))) -->
    [ '~w'-[Message] ].
