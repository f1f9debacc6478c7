:- module(sitcalc_translate,
          [ translated/3                % +Theory, +Sources, -Items
          ]).
:- use_module(library(apply), [exclude/3, maplist/3, partition/4]).
:- use_module(library(lists), [append/2, member/2]).
:- use_module(library(modules), [in_temporary_module/3]).
:- use_module('../syntax', [declare_golog_operators/1]).
:- use_module('../../load/reader', [read_source/3]).
:- use_module('../../theory/syntax', [declare_operators/1]).
:- use_module('../../theory/theory', [axiom_head/1, declare/3]).
:- use_module(calls, [map_calls/3, called/2, reachable/3]).
:- use_module(notes, [note/2, noted/2, own/2]).
:- use_module(words, []).
:- autoload('../constructs', [unsupported_in/3]).
:- autoload(indigolog, [indigolog_items/3]).
:- autoload(reiter, [reiter_items/3]).

/** <module> Reading a Golog theory as it is, and telling its dialect

Such a file was written to be consulted beside an interpreter. We keep its clauses and leave out the
interpreter, with the directives that load one or run queries. Clauses of the theory language may
stand among the others, or in a file of their own.
*/

%!  translated(+Theory, +Sources, -Items) is semidet.
%   Fails for a native theory, having given it Golog's operators if it has procedures.
translated(Theory, Sources, Items) :-
    in_temporary_module(Trial, declare_operators(Trial), read_all(Trial, Sources, Seen)),
    (   dialect(Seen, Dialect)
    ->  read_all(Theory, Sources, Read),
        dialect_items(Dialect, Theory, Sources, Read, Items),
        note_procedures(Theory, Items)
    ;   defines(Seen, proc(_, _)),
        note_procedures(Theory, Seen),
        declare_golog_operators(Theory),
        fail
    ).

note_procedures(Theory, Items) :-
    forall(member(clause(proc(_, Body), _, Place, _), Items), note(Theory, procedure(Body, Place))).

read_all(Module, Sources, Items) :-
    declare_golog_operators(Module),
    maplist(read_source(Module), Sources, Lists),
    once_each(Lists, [], Kept),
    append(Kept, Items).

% A file that is given may also be consulted by another.
once_each([], _, []).
once_each([Items|Lists], Earlier, [New|Others]) :-
    paths(Items, Paths),
    exclude(from(Earlier), Items, New),
    append([Paths, Earlier], Seen),
    once_each(Lists, Seen, Others).

paths(Items, Paths) :-
    findall(Path, ( member(Item, Items), path(Item, Path) ), All),
    sort(All, Paths).

path(clause(_, _, line(Path, _), _), Path).
path(directive(_, line(Path, _)), Path).
path(sitcalc(line(Path, _), _), Path).

from(Paths, Item) :- path(Item, Path), memberchk(Path, Paths).

defines(Items, Head) :- \+ \+ memberchk(clause(Head, _, _, _), Items).

dialect(Items, Dialect) :-
    (   member(Head, [prim_action(_, _), causes(_, _, _, _)]),
        memberchk(clause(Head, _, Place, _), Items),
        defines(Items, prim_fluent(_))
    ->  Dialect = refused(Place, kplanner)
    ;   memberchk(clause(<=>(_, _), _, Place, _), Items)
    ->  Dialect = refused(Place, open_world)
    ;   member(Head, [causes_val(_, _, _, _), causes_true(_, _, _), causes_false(_, _, _)]),
        defines(Items, Head)
    ->  Dialect = indigolog
    ;   is_reiters(Items)
    ->  (   memberchk(clause(poss(_, _, _), _, Place, _), Items),
            \+ defines(Items, poss(_, _))
        ->  Dialect = refused(Place, timed_poss)
        ;   Dialect = reiter
        )
    ;   member(Head, [prim_fluent(_), fun_fluent(_), rel_fluent(_), prim_action(_)]),
        defines(Items, Head),
        \+ defines(Items, ssa(_, _, _))
    ->  Dialect = indigolog
    ).

is_reiters(Items) :-
    (   member(Head, [primitive_action(_), agentAction(_), prob0(_, _, _), prob0(_, _, _, _)]),
        defines(Items, Head),
        \+ defines(Items, ssa(_, _, _))
    ;   member(clause(Head, _, _, _), Items),
        compound(Head),
        \+ axiom_head(Head),
        arg(_, Head, Situation),
        ( subsumes_term(do(_, _), Situation) ; subsumes_term(result(_, _), Situation) ),
        (   \+ defines(Items, ssa(_, _, _))
        ;   member(clause(poss(_, S), _, _, _), Items),
            var(S)
        )
    ),
    !.

dialect_items(refused(Place, Problem), _, _, _, [sitcalc(Place, Problem)]) :-
    !.
dialect_items(Dialect, Theory, Sources, Read, Items) :-
    declare(Theory, option, extended),
    note(Theory, dialect(Dialect)),
    dynamic([Theory:proc/2, Theory:'$memory'/1]),
    without_interpreters(Dialect, Sources, Read, Wanted),
    partition(is_passed_over(Wanted), Wanted, Passed, Kept),
    forall(member(Item, Passed), note(Theory, passed_over(Item))),
    partition(is_native(Dialect, Kept), Kept, Native, Foreign),
    forall(member(clause(Head, _, Place, _), Native), note(Theory, native(Head, Place))),
    forall(unread(Dialect, Foreign, Fact), note(Theory, Fact)),
    maplist(kept_apart(Foreign), Foreign, Own),
    (   Dialect == reiter
    ->  reiter_items(Theory, Own, Translated)
    ;   indigolog_items(Theory, Own, Translated)
    ),
    append([Translated, Native], Items).

% An interpreter for Reiter's dialect may define predicates that the theory needs, such as start/2.
without_interpreters(Dialect, Sources, Items, Wanted) :-
    findall(Path,
            ( member(clause(Head, _, line(Path, _), _), Items),
              interprets(Head),
              \+ memberchk(source(Path, _), Sources),
              \+ has_domain(Items, Path)
            ),
            Paths),
    exclude(is_interpreter(Dialect, Paths), Items, Wanted).

has_domain(Items, Path) :-
    member(clause(Head, _, line(Path, _), _), Items),
    (   Head = initially(_, _)
    ;   Head = prim_action(Action),
        \+ memberchk(Action, [start_interrupts, stop_interrupts, set(_), unset(_), wait_exog])
    ).

is_interpreter(_, _, clause(Head, _, _, _)) :- interprets(Head).
is_interpreter(Dialect, Paths, Item) :-
    from(Paths, Item),
    ( Dialect == indigolog ; Item \= clause(_, _, _, _) ).

interprets(Head) :- subsumes_term(dir(indigolog, _), Head).
interprets(Head) :-
    functor(Head, Name, Arity),
    memberchk(Name/Arity, [ do/3, doR/4, stDo/4, trans/4, indigolog/1, indigo/2, probF/3,
                            has_val/3, sets_val/4, bp/6, bestDo/6, bestDoAux/7, do4/4
                          ]).

is_passed_over(_, sitcalc(_, prolog(error(existence_error(Kind, File), _)))) :-
    memberchk(Kind, [source_sink, file]),
    ( File = library(_) ; names_interpreter(File) ).
is_passed_over(Items, directive(Goal, _)) :-
    findall(Predicate, predicate_called(Goal, Predicate), Roots),
    reachable(callee(Items), Roots, Reached),
    \+ (   member(Name/_, Reached),
           memberchk(Name, [dynamic, assert, asserta, assertz, retract, retractall]),
           \+ ( member(Other/Arity, Reached), functor(Head, Other, Arity), is_session(Head) )
       ).

% All the words of its name are those that interpreters are called by.
names_interpreter(File) :-
    format(atom(Path), "~w", [File]),
    file_base_name(Path, Base),
    downcase_atom(Base, Lower),
    split_string(Lower, "-_. ()", "0123456789", Words),
    exclude(is_variant, Words, [Word|Others]),
    forall(member(Each, [Word|Others]), is_interpreters_word(Each)).

is_variant(Word) :-
    atom_string(Name, Word),
    memberchk(Name, [ '', pl, swi, swipl, ecl, eclipse, lpa, sicstus, vanilla, plain, generic, dt,
                      temporal, bat, main
                    ]).

is_interpreters_word(Word) :-
    (   member(Suffix, ["", "interpreter"]),
        member(Prefix, [ "", "con", "indi", "mindi", "st", "dt", "r", "s", "exost", "generic",
                         "concurrent", "concurrenttemp"
                       ]),
        atomics_to_string([Prefix, "golog", Suffix], Word)
    ;   memberchk(Word, ["interpreter", "transfinal", "eval", "probfcode"])
    ),
    !.

% Axioms of interpreters that we do not follow, and what they could change.
unread(Dialect, Items, unread(Name/Arity, Queries, Place)) :-
    unread_axioms(Dialect, Queries, Axioms),
    member(Name/Arity, Axioms),
    functor(Head, Name, Arity),
    once(( member(clause(Head, Body, Place, _), Items), \+ memberchk(Body, [fail, false]) )),
    \+ ( Queries == programs,
         member(clause(_, Calls, _, _), Items),
         predicate_called(Calls, Name/Arity)
       ).

unread_axioms(reiter, programs, [natural/1, exoProb/3, exoTransition/2]).
unread_axioms(indigolog, effects, [causes/4, causes_tt/3, causes_ff/3, settles/5, rejects/5]).

is_session(Head) :- interprets(Head).
is_session(read(_)).
is_session(halt).

callee(Items, Name/Arity, Predicate) :-
    functor(Head, Name, Arity),
    member(clause(Head, Body, _, _), Items),
    predicate_called(Body, Predicate).

predicate_called(Body, Name/Arity) :-
    called(Body, Outer),
    (   subsumes_term(initialization(_), Outer)
    ->  Outer = initialization(Inner),
        called(Inner, Goal)
    ;   Goal = Outer
    ),
    callable(Goal),
    functor(Goal, Name, Arity).

% A Golog file may well have an action/1 or a weight/1 of its own.
is_native(Dialect, Items, clause(Head, _, line(Path, _), _)) :-
    axiom_head(Head),
    \+ ( arg(_, Head, Argument), ( Argument == s0 ; subsumes_term(do(_, _), Argument) ) ),
    (   shared_head(Dialect, Head, Subject, Declaration)
    ->  \+ is_golog_file(Items, Path),
        \+ \+ ( Declaration == any ; nonvar(Subject), defines(Items, Declaration) )
    ;   functor(Head, Name, Arity),
        \+ ( member(clause(_, Body, line(Path, _), _), Items),
             predicate_called(Body, Name/Arity),
             is_golog_file(Items, Path)
           )
    ),
    !.
is_native(reiter, Items, clause(reward(A, Earned), _, _, _)) :-
    callable(Earned),
    \+ memberchk(Earned, [s0, do(_, _), result(_, _)]),
    (   var(A)
    ;   member(Declaration, [primitive_action(A), choice(A, _), action(A)]),
        defines(Items, Declaration)
    ),
    !.
is_native(_, Items, clause(Head, _, _, _)) :-
    memberchk(Head-Declaration, [poss(X, _)-action(X), initially(X, _)-fluent(X)]),
    nonvar(X),
    \+ \+ ( member(clause(Declaration, true, _, _), Items) ),
    \+ ( Head = poss(_, Situation), var(Situation) ).

% The clauses that both a dialect and the theory language have.
shared_head(_, poss(A, Condition), A, Declaration) :-
    (   var(Condition)
    ->  Declaration = '$never'
    ;   Declaration = action(A)
    ).
shared_head(indigolog, initially(F, _), F, any).

is_golog_file(Items, Path) :-
    member(clause(Head, _, line(Path, _), _), Items),
    (   memberchk(Head, [ primitive_action(_), prim_action(_), prim_fluent(_), fun_fluent(_),
                          rel_fluent(_), causes_val(_, _, _, _), choice(_, _)
                        ])
    ;   compound(Head),
        arg(_, Head, Argument),
        ( Argument == s0 ; subsumes_term(do(_, _), Argument) )
    ),
    !.

kept_apart(Items, clause(Head, Body, Place, _), clause(OwnHead, OwnBody, Place, unchecked)) :-
    !,
    map_calls(own_call(Items), Head, OwnHead),
    map_calls(own_call(Items), Body, OwnBody).
kept_apart(Items, directive(Goal, Place), directive(Own, Place)) :-
    !,
    map_calls(own_call(Items), Goal, Own).
kept_apart(_, Problem, Problem).

own_call(Items, Goal, Own) :-
    callable(Goal),
    (   Goal =.. [Name, Clause],
        memberchk(Name, [assert, asserta, assertz, retract, retractall])
    ->  callable(Clause),
        own_call(Items, Clause, OwnClause),
        Own =.. [Name, OwnClause]
    ;   axiom_head(Goal),
        functor(Goal, Name, Arity),
        functor(General, Name, Arity),
        ( memberchk(Name, [poss, initially]) ; defines(Items, General) )
    ->  own(Goal, Own)
    ).

:- multifile sitcalc_check:finding/3.

sitcalc_check:finding(Theory, "thorough", warning(Place, unread_axiom(Axiom, Queries))) :-
    noted(Theory, unread(Axiom, Queries, Place)).
sitcalc_check:finding(Theory, "thorough", warning(Place, Problem)) :-
    noted(Theory, procedure(Body, Place)),
    unsupported_in(Theory, Body, Problem).
sitcalc_check:finding(Theory, "thorough", warning(Place, Problem)) :-
    noted(Theory, passed_over(Item)),
    (   Item = directive(Goal, Place)
    ->  Problem = passed_over(Goal)
    ;   Item = sitcalc(Place, prolog(error(existence_error(_, File), _))),
        Problem = not_found(File)
    ).
