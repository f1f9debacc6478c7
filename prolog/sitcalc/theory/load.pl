:- module(sitcalc_load,
          [ load_sources/4,             % +Theory, +Sources, -Clauses, -Problems
            read_source/3,              % +Theory, +Source, -Items
            with_includes/4             % +Sources, +Carried, :Load, -Includes
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/2, append/3, member/2]).
:- use_module('../regress/actions', [with_constants/3]).
:- use_module('../language/enumerate', [solutions/4]).
:- use_module(fractions, [with_fractions/2]).
:- use_module(problems, [refuse/1, at/2]).
:- use_module(syntax, [read_exact/5]).
:- use_module(theory,
              [ axiom_head/1, add_axiom/4, axiom/4, axiom/5, declare/3, declares/3,
                declared_name/4
              ]).

/** <module> Loading the text of a theory

We read the clauses ourselves, rather than consult them, to keep decimals exact, to know each line,
and to go on after an error. A source is source(Path, Text). Reading gives a list of items:

    clause(Head, Body, Place, VariableNames)
    directive(Goal, Place)
    sitcalc(Place, Problem)

Hook: translate(+Theory, +Sources, -Items) may take over the reading of all the sources. A dialect
can declare its operators in the module Theory, use read_source/3, and give back clauses of the
theory language beside any plain ones. Clauses with `unchecked` as their VariableNames are not
linted.
*/

:- multifile translate/3.
:- meta_predicate with_includes(+, +, 0, -).
:- thread_local file_text/4.

%!  load_sources(+Theory, +Sources, -Clauses, -Problems) is det.
load_sources(Theory, Sources, Clauses, Problems) :-
    (   translate(Theory, Sources, Items)
    ->  true
    ;   maplist(read_source(Theory), Sources, Lists),
        append(Lists, Read),
        with_fractions(Read, Items)
    ),
    add_items(Theory, Items, Problems),
    findall(Item, ( member(Item, Items), Item = clause(_, _, _, Names), Names \== unchecked ),
            Clauses).

%!  read_source(+Theory, +Source, -Items) is det.
%   Operators take effect at once, and the files that Source includes are read in place.
read_source(Theory, Source, Items) :-
    read_source(Theory, [], Source, Items).

read_source(Theory, Including, source(Path, Text), Items) :-
    setup_call_cleanup(open_string(Text, Stream),
                       read_items(reader(Theory, Stream, Text, [Path|Including]), Items),
                       close(Stream)).

read_items(Reader, Items) :-
    catch(next_items(Reader, Next), sitcalc(Place, Problem), Next = [sitcalc(Place, Problem)]),
    (   Next == end_of_file
    ->  Items = []
    ;   append(Next, Rest, Items),
        read_items(Reader, Rest)
    ).

next_items(Reader, Items) :-
    Reader = reader(_, Stream, _, [Path|_]),
    catch(next_term(Reader, Term, [variable_names(Names), term_position(Start)]),
          Exception,
          unreadable(Exception, Stream, Path)),
    stream_position_data(line_count, Start, Line),
    at(line(Path, Line), items(Term, Reader, line(Path, Line), Names, Items)).

unreadable(error(syntax_error(Kind), stream(_, Line, _, _)), Stream, Path) :-
    !,
    line_count(Stream, Last),
    First is max(1, Line),
    throw(sitcalc(line(Path, First), syntax(Kind, Last))).
unreadable(Exception, Stream, Path) :-
    line_count(Stream, Line),
    at(line(Path, Line), throw(Exception)).

% `table` and its like are plain symbols, except in the directives that need them as operators.
next_term(reader(Theory, Stream, Text, _), Term, Options) :-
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
directive_items(op(Priority, Type, Names), reader(Theory, _, _, _), _, []) :-
    !,
    op(Priority, Type, Theory:Names).
directive_items(Goal, _, _, []) :- is_for_the_compiler(Goal), !.
directive_items(Goal, reader(Theory, _, _, Paths), _, Items) :-
    includes(Goal, Files),
    !,
    maplist(included(Theory, Paths), Files, Lists),
    append(Lists, Items).
directive_items(use_module(Library), reader(Theory, _, _, _), _, []) :-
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

included(Theory, [Parent|Paths], File, Items) :-
    term_string(File, Name),
    (   file_text(Parent, Name, Path, Text)
    ->  true
    ;   from_disk(Parent, File, Path, Text),
        assertz(file_text(Parent, Name, Path, Text))
    ),
    (   memberchk(Path, [Parent|Paths])
    ->  Items = []
    ;   read_source(Theory, [Parent|Paths], source(Path, Text), Items)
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

% Predicates are declared first, so that one which hides a built-in does so in every body.
add_items(Theory, Items, Problems) :-
    findall(Problem,
            ( member(Stage, [declare_item, add_item, initialize_item]),
              member(Item, Items),
              catch(( call(Stage, Item, Theory) -> fail ), sitcalc(Place, Cause), true),
              Problem = sitcalc(Place, Cause)
            ),
            Problems),
    forall(names_of(Kind, Named, Head), declare_names(Theory, Kind, Named, Head)).

declare_item(clause(Head, _, Place, _), Theory) :-
    \+ axiom_head(Head),
    at(Place, declare_predicate(Theory, Head)).

declare_predicate(Theory, Head) :-
    \+ declares(Theory, predicate, Head),
    functor(Head, Name, Arity),
    (   current_predicate(system:Name/Arity)
    ->  redefine_system_predicate(Theory:Head)
    ;   true
    ),
    dynamic(Theory:Name/Arity),
    declare(Theory, predicate, Head).

add_item(sitcalc(Place, Problem), _) :-
    throw(sitcalc(Place, Problem)).
add_item(clause(Head, Body, Place, _), Theory) :-
    at(Place, assertz(Theory:(Head :- Body), Reference)),
    axiom_head(Head),
    adopt(Theory, Head, Body, Reference, Place).
add_item(directive(Goal, Place), Theory) :-
    \+ initialization_goal(Goal, _),
    run_directive(Theory, Goal, Place).

initialize_item(directive(Directive, Place), Theory) :-
    initialization_goal(Directive, Goal),
    run_directive(Theory, Goal, Place).

initialization_goal(initialization(Goal), Goal).
initialization_goal(initialization(Goal, _), Goal).

run_directive(Theory, Goal, Place) :-
    at(Place, ( Theory:Goal -> true ; refuse(directive_failed(Goal)) )),
    forall(made_by_directive(Theory, Head), declare(Theory, predicate, Head)),
    forall(( axiom_head(Head),
             clause(Theory:Head, Body, Reference),
             \+ declared_name(Theory, adopted, Reference, 0)
           ),
           adopt(Theory, Head, Body, Reference, Place)).

adopt(Theory, Head, Body, Reference, Place) :-
    declare(Theory, adopted, Reference),
    (   matched_part(Head, Written, Folded, Constants),
        compound(Written)
    ->  at(Place, with_constants(Theory, Written, Constants))
    ;   Folded = Head
    ),
    add_axiom(Theory, Folded, Body, Place).

% What a head is matched against has its arithmetic done, so `turn(pi / 2)` must have it done too.
matched_part(action(A), A, action(B), B).
matched_part(poss(A, E), A, poss(B, E), B).
matched_part(ssa(F, A, E), A, ssa(F, B, E), B).
matched_part(likelihood(A, E), A, likelihood(B, E), B).
matched_part(reading(A, Z, E), A, reading(B, Z, E), B).
matched_part(noise(A, Y, E), A, noise(B, Y, E), B).
matched_part(define(A, E), A, define(B, E), B).

made_by_directive(Theory, Head) :-
    current_predicate(Theory:Name/Arity),
    \+ sub_atom(Name, 0, _, _, $),
    \+ memberchk(Name, [halt, catch]),
    functor(Head, Name, Arity),
    \+ axiom_head(Head),
    predicate_property(Theory:Head, dynamic),
    \+ predicate_property(Theory:Head, imported_from(_)).

names_of(fluent, F, fluent(F, _)).
names_of(define, Head, define(Head, _)).
names_of(parameter, Name, parameter(Name, _)).
names_of(action, A, action(A)).

% In `fluent(F) :- member(F, [x, y])` only the body knows the names.
declare_names(Theory, Kind, Named, Head) :-
    forall(( axiom(Theory, Head, Body, _),
             (   nonvar(Named)
             ->  true
             ;   catch(solutions(Theory, Named, Body, All), error(_, _), fail),
                 member(Named, All)
             ),
             callable(Named)
           ),
           declare(Theory, Kind, Named)).
