:- module(sitcalc_reader,
          [ read_source/3,              % +Theory, +Source, -Items
            read_source/4,              % +Theory, :Keep, +Source, -Items
            with_includes/4             % +Sources, +Carried, :Load, -Includes
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, append/3, member/2]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../theory/syntax', [read_exact/5, with_plain_spaces/2]).

/** <module> Reading the text of a theory, and the files that it includes

We read the clauses ourselves, rather than consult them, to keep decimals exact, to know each line,
and to go on after an error. A source is source(Path, Text). Reading gives a list of items:

    clause(Head, Body, Place, VariableNames)
    directive(Goal, Place)
    sitcalc(Place, Problem)
*/

:- meta_predicate read_source(+, 2, +, -), with_includes(+, +, 0, -).
:- thread_local file_text/4.

%!  read_source(+Theory, +Source, -Items) is det.
%!  read_source(+Theory, :Keep, +Source, -Items) is det.
%   Operators take effect at once, and the files that Source includes are read in place. As each
%   Item is read, call(Keep, Item, Kept) gives what is kept of it, or fails to keep nothing.
read_source(Theory, Source, Items) :-
    read_source(Theory, =, Source, Items).

read_source(Theory, Keep, Source, Items) :-
    read_source(Theory, Keep, [], Source, Items).

read_source(_, _, _, source(Path, Text), [sitcalc(line(Path, Line), pddl)]) :-
    is_pddl(Text, Line),
    !.
read_source(Theory, Keep, Including, source(Path, Written), Items) :-
    with_plain_spaces(Written, Text),
    setup_call_cleanup(open_string(Text, Stream),
                       read_items(reader(Theory, Stream, Text, [Path|Including], Keep), Items),
                       close(Stream)).

% Line is the first that is no comment, and opens with `(define`.
is_pddl(Text, Line) :-
    setup_call_cleanup(open_string(Text, Stream), first_words(Stream, Line, Words), close(Stream)),
    string_lower(Words, Lower),
    string_concat("(", Rest, Lower),
    split_string(Rest, " \t", " \t", ["define"|_]).

first_words(Stream, Line, Words) :-
    line_count(Stream, Here),
    read_string(Stream, "\n", " \t\r", End, String),
    (   ( String == "", End \== -1 ; sub_string(String, 0, 1, _, ";") )
    ->  first_words(Stream, Line, Words)
    ;   Line-Words = Here-String
    ).

% Backtracking frees the layout of each term, which is several times its size.
read_items(Reader, Items) :-
    findall(Item, read_item(Reader, Item), Items).

read_item(Reader, Kept) :-
    Reader = reader(_, _, _, _, Keep),
    repeat,
    catch(next_items(Reader, Next), Exception, unread(Exception, Reader, Next)),
    (   Next == end_of_file
    ->  !,
        fail
    ;   member(Item, Next),
        call(Keep, Item, Kept)
    ).

next_items(Reader, Items) :-
    Reader = reader(_, _, _, [Path|_], _),
    next_term(Reader, Term, [variable_names(Names), term_position(Start)]),
    stream_position_data(line_count, Start, Line),
    Place = line(Path, Line),
    (   nonvar(Term),
        Term = define(_, _)                     % most of a large theory, and surely a clause
    ->  Items = [clause(Term, true, Place, Names)]
    ;   at(Place, items(Term, Reader, Place, Names, Items))
    ).

unread(Exception, reader(_, Stream, _, [Path|_], _), [sitcalc(Place, Problem)]) :-
    catch(unreadable(Exception, Stream, Path), sitcalc(Place, Problem), true).

unreadable(error(syntax_error(Kind), stream(_, Line, _, _)), Stream, Path) :-
    !,
    line_count(Stream, Last),
    First is max(1, Line),
    throw(sitcalc(line(Path, First), syntax(Kind, Last))).
unreadable(Exception, Stream, Path) :-
    line_count(Stream, Line),
    at(line(Path, Line), throw(Exception)).

% `table` and its like are plain symbols, except in the directives that need them as operators.
next_term(reader(Theory, Stream, Text, _, _), Term, Options) :-
    stream_property(Stream, position(Start)),
    catch(read_exact(Theory, Stream, Text, Term, Options), error(syntax_error(Kind), Where), true),
    (   var(Kind)
    ->  true
    ;   set_stream_position(Stream, Start),
        read_exact(system, Stream, Text, Term, [syntax_errors(quiet)|Options]),
        subsumes_term((:- _), Term)
    ->  true
    ;   throw(error(syntax_error(Kind), Where))
    ).

items(Term, _, _, _, _) :- \+ callable(Term), !, refuse(not_clause(Term)).
items(end_of_file, _, _, _, end_of_file) :- !.
items((:- Goal), Reader, Place, _, Items) :- !, directive_items(Goal, Reader, Place, Items).
items((?- Goal), Reader, Place, _, Items) :- !, directive_items(Goal, Reader, Place, Items).
items(Term, _, Place, Names, [clause(Head, Body, Place, Names)]) :-
    (   Term = (Head :- Body)
    ->  true
    ;   Head-Body = Term-true
    ),
    (   callable(Head),
        \+ memberchk(Head, [(_, _), (_ ; _), (_ => _), _:_, _/_, [_|_]])
    ->  true
    ;   refuse(not_clause(Head))
    ).

directive_items(Goal, _, _, _) :- var(Goal), !, refuse(not_clause(Goal)).
directive_items((First, Second), Reader, Place, Items) :-
    subsumes_term(op(_, _, _), First),
    !,
    directive_items(First, Reader, Place, []),
    directive_items(Second, Reader, Place, Items).
directive_items(op(Priority, Type, Names), reader(Theory, _, _, _, _), _, []) :-
    !,
    op(Priority, Type, Theory:Names).
directive_items(Goal, _, _, []) :- is_for_the_compiler(Goal), !.
directive_items(Goal, Reader, Place, Items) :-
    includes(Goal, Files),
    !,
    maplist(included_or_problem(Reader, Place), Files, Lists),
    append(Lists, Items).
directive_items(use_module(Library), reader(Theory, _, _, _, _), _, []) :-
    !,
    use_module(Theory:Library).
directive_items(Goal, _, Place, [directive(Goal, Place)]).

is_for_the_compiler(module(_, _)).
is_for_the_compiler(use_module(library(sitcalc))).
is_for_the_compiler(encoding(_)).
is_for_the_compiler(style_check(_)).
is_for_the_compiler(set_prolog_flag(_, _)).
is_for_the_compiler(discontiguous(_)).
is_for_the_compiler(multifile(_)).

includes([File|Files], [File|Files]).
includes(include(File), [File]).
includes(consult(File), [File]).
includes(ensure_loaded(File), [File]) :- File \= library(_).

% One file that is missing does not lose the others of its list.
included_or_problem(Reader, Place, File, Items) :-
    catch(at(Place, included(Reader, File, Items)),
          sitcalc(Where, Problem),
          Items = [sitcalc(Where, Problem)]).

included(reader(Theory, _, _, [Parent|Paths], Keep), File, Items) :-
    term_string(File, Name),
    (   file_text(Parent, Name, Path, Text)
    ->  true
    ;   from_disk(Parent, File, Path, Text),
        assertz(file_text(Parent, Name, Path, Text))
    ),
    (   memberchk(Path, [Parent|Paths])
    ->  Items = []
    ;   read_source(Theory, Keep, [Parent|Paths], source(Path, Text), Items)
    ).

% A file keeps the path under which it was first met.
from_disk(Parent, File, Path, Text) :-
    file_directory_name(Parent, Folder),
    absolute_file_name(File, Found, [relative_to(Folder), extensions([pl, '']), access(read)]),
    (   file_text(_, _, Path, Text),
        Path \== "",
        same_file(Path, Found)
    ->  true
    ;   atom_string(Found, Path),
        setup_call_cleanup(open(Path, read, In, [encoding(utf8), bom(true)]),
                           read_string(In, _, Text),
                           close(In))
    ).

%!  with_includes(+Sources, +Carried, :Load, -Includes) is semidet.
%   Includes has [Parent, Name, Path, Text] for each file that another includes while Load runs.
%   Those among Carried are not read from disk, so a theory stays the same wherever it is loaded.
with_includes(Sources, Carried, Load, Includes) :-
    retractall(file_text(_, _, _, _)),
    forall(member(source(Path, Text), Sources), assertz(file_text(given, "", Path, Text))),
    forall(member([Parent, Name, Path, Text], Carried),
           assertz(file_text(Parent, Name, Path, Text))),
    once(Load),
    findall([Parent, Name, Path, Text],
            ( retract(file_text(Parent, Name, Path, Text)), Parent \== given ),
            Includes).
