:- module(sitcalc_repl,
          [ use_theory/1,               % +Files
            use_binding/2,              % +Name, +Value
            ask/3,                      % +Query, +Arguments, -Answer
            ask/4,                      % +Query, +Arguments, +Options, -Answer
            ask_each/3,                 % +Query, +Arguments, -Answer
            prepare_toplevel/0
          ]).
:- use_module(library(apply), [foldl/4, maplist/2, maplist/3, partition/4]).
:- use_module(library(lists), [append/3, member/2, same_length/2]).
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
    file_name(File, Written),
    string_concat(Written, ".pl", Suffixed),
    (   member(Path, [Written, Suffixed]),
        access_file(Path, exist),
        \+ exists_directory(Path)
    ->  true
    ;   string_concat(Written, ": there is no such file", Message),
        throw(sitcalc_error(theory, Message))
    ).

file_name(File, Name) :-
    (   ground(File)
    ->  format(string(Name), "~w", [File])
    ;   throw(sitcalc_error(theory, "the name of a file is needed, such as 'wall.pl'"))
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
    converse(["load", [Folder, Paths, Version, [Binding|Earlier]], [], []], _),
    retractall(session(_, _, _, _)),
    assertz(session(Folder, Paths, Version, [Binding|Earlier])).

current_session([Folder, Paths, Version, Bindings]) :-
    (   session(Folder, Paths, Version, Bindings)
    ->  true
    ;   throw(sitcalc_error(setup, "no theory is loaded. Load one with load_theory(File)."))
    ).

%!  ask(+Query, +Arguments, -Answer) is semidet.
%!  ask(+Query, +Arguments, +Options, -Answer) is semidet.
%   An argument is formula(F), formulas(List), term(T), history(H), file(Name) or text(String).
%   An option with a value is a keyword argument in Python, and one without asks for that attribute.
ask(Query, Arguments, Answer) :-
    ask(Query, Arguments, [], Answer).

ask(Query, Arguments, Options, Answer) :-
    current_session(Session),
    (   acyclic_term(Arguments-Options)
    ->  true
    ;   throw(sitcalc_error(query, "a query may not be a cyclic term"))
    ),
    maplist(argument_data, Arguments, Data),
    option_pairs(Options, Pairs),
    partition(is_asked, Pairs, Asked, Given),
    maplist(setting_data, Given, Settings),
    findall(Attribute, member(Attribute-_, Asked), Attributes),
    atom_string(Query, Name),
    converse([Name, Session, Settings, Attributes|Data], Text),
    term_string(Found, Text, [module(sitcalc_operators), double_quotes(string)]),
    Found = [Answer|Values],
    maplist(pair_value, Asked, Values).

option_pairs(Options, Pairs) :-
    (   is_list(Options),
        maplist(option_pair, Options, Pairs)
    ->  true
    ;   throw(sitcalc_error(query, "the options are a list, such as [seed(1), error(E)]"))
    ).

option_pair(Option, Name-Value) :-
    nonvar(Option),
    ( Option = (Key = Value) ; Option =.. [Key, Value] ),
    atom(Key),
    !,
    atom_string(Key, Name).

is_asked(_-Value) :- var(Value).

pair_value(_-Value, Value).

setting_data(Name-Value, [Name, Text]) :-
    formula_text(Value, Text).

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
argument_data(formula(Formula), Text) :- formula_text(Formula, Text).
argument_data(formulas(Given), Data) :-
    (   is_list(Given)
    ->  maplist(formula_text, Given, Data)
    ;   formula_text(Given, Data)
    ).
argument_data(file(File), Text) :-
    file_name(File, Name),
    absolute_file_name(Name, Path),
    atom_string(Path, Text).
argument_data(history(History), Text) :-
    (   is_text(History)
    ->  atom_string(History, Text)
    ;   oldest_first(History, [], Actions),
        must_share_no_variable(Actions),
        maplist(source_text, Actions, Texts),
        atomic_list_concat(Texts, ', ', Joined),
        atomics_to_string(['[', Joined, ']'], Text)
    ).

% Each `_` is a draw of its own, so a history has no way to say that two are the same.
must_share_no_variable(Actions) :-
    term_variables(Actions, Variables),
    term_singletons(Actions, Singletons),
    (   same_length(Variables, Singletons)
    ->  true
    ;   once(( member(Shared, Variables), \+ ( member(One, Singletons), One == Shared ) )),
        formula_text(Shared, Name),
        format(string(Message), "the variable ~s occurs twice in the history, but each unknown \c
                                 value is a draw of its own. Write `_` for each.", [Name]),
        throw(sitcalc_error(query, Message))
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
        (   is_list(Action)
        ->  append(Action, Later, Since)
        ;   Since = [Action|Later]
        ),
        oldest_first(Before, Since, Actions)
    ;   Later == [],
        is_list(History)
    ->  Actions = History
    ;   throw(sitcalc_error(query, "a history is a list of actions, or `do(Action, s0)`"))
    ).

% A variable keeps the name that it has at the toplevel, for the sake of messages.
formula_text(Formula, Text) :-
    (   nb_current(sitcalc_variable_names, Names)
    ->  true
    ;   Names = []
    ),
    copy_term(Formula-Names, Copy-Copies, _),
    maplist(name_variable, Copies),
    source_text(Copy, Text).

name_variable(Name = Variable) :-
    ignore(Variable = '$VAR'(Name)).

:- multifile user:expand_query/4.

user:expand_query(_, _, Names, _) :-
    nb_linkval(sitcalc_variable_names, Names),
    fail.

source_text(Term, Text) :-
    (   is_text(Term)
    ->  atom_string(Term, Text)
    ;   copy_term(Term, Copy, _),
        term_singletons(Copy, Singletons),
        maplist(=('$VAR'('_')), Singletons),
        term_variables(Copy, Others),
        foldl(number_variable, Others, 1, _),
        written(Copy, Text)
    ).

number_variable('$VAR'(Name), Number, Next) :-
    atom_concat('V_', Number, Name),
    Next is Number + 1.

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

%!  prepare_toplevel is det.
%   For `sitcalc repl`. Answers are printed in full, and `table` is a symbol like any other, except
%   in the files that the user loads.
prepare_toplevel :-
    set_prolog_flag(answer_write_options,
                    [quoted(true), portray(true), max_depth(200), spacing(next_argument)]),
    op(0, fx, user:(table)),
    assertz((user:prolog_load_file(File, Options) :- sitcalc_repl:load_with_table(File, Options))).

:- public load_with_table/2.

load_with_table(File, Options) :-
    \+ current_op(_, fx, user:(table)),
    setup_call_cleanup(op(1150, fx, user:(table)),
                       load_files(File, Options),
                       op(0, fx, user:(table))).

:- multifile prolog:message//1.

prolog:message(sitcalc_error(_, Message)) -->
    [ '~w'-[Message] ].
prolog:message(unhandled_exception(sitcalc_error(_, Message))) -->
    [ '~w'-[Message] ].
