:- module(sitcalc_conditions,
          [ condition_goal/4,           % +Theory, +Condition, ?State, -Goal
            holds/3,                    % +Theory, +Condition, +State
            among/3,                    % +Theory, ?Member, +Domain
            question/3,                 % +Theory, +Question, -Term
            job/3,                      % +Theory, +Job, -Term
            truth/3,                    % +Theory, +Condition, -Term
            packed/2,                   % +Term, -Value
            unpacked/2                  % +Value, -Term
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/3, list_to_set/2, member/2]).
:- use_module(library(pairs), [pairs_keys_values/3]).
:- use_module(library(terms), [mapsubterms/3]).
:- use_module(library(varnumbers), [varnumbers/2]).
:- use_module('../../language/domains', [domain/3, domain_values/3]).
:- use_module('../syntax', [connected/3, stored_text/2, stored_term/2]).
:- use_module('../../language/match', [holes/3, is_open/1, bare/2]).
:- use_module('../../theory/problems', [refuse/1]).
:- use_module('../../theory/syntax', [exact/2, spelt/2]).
:- use_module('../../language/terms', [build/3]).
:- use_module('../../language/decisions', [decide/3]).
:- use_module('../../theory/theory', [declares/3, declared_name/4]).
:- use_module('../../theory/memo', [remembered/4]).
:- use_module(memory, [memory/2, trim_memory/1, recalled/4]).
:- use_module(notes, [noted/2]).

/** <module> The conditions of a dialect, as terms of the internal form

A question about one state is one of:

    holds(Condition)                    true or false
    first(Value, Condition, Default)    Value in the first proof
    all(Value, Condition)               the distinct Values, in the order of their proofs

It is unfolded to a term over fluents where that can be done. Otherwise it becomes a job: a `call`
on the fluents that it may read, which Python sends back for each world and remembers. A job's name
is its own text, so nothing needs to be kept for it here. After it come comments for those who print
it: the job in the user's words, and a name for each argument.

Each dialect defines these hooks, whose first argument is its name:

    leaf_goal(+Dialect, +Leaf, +Theory, ?State, -Goal)    for atom(Atom); may take whole(Condition)
    proof(+Dialect, +Theory, +Condition, -Guards)    nondet; throws if it cannot unfold
    reads(+Dialect, +Theory, +Job, -Fluents)
    state(+Dialect, +FluentValuePairs, -State)
    run(+Job, +Theory, +FluentValuePairs, -Value)    for jobs of its own
*/

:- multifile leaf_goal/5, proof/4, reads/4, state/3, run/4.

%!  condition_goal(+Theory, +Condition, ?State, -Goal) is det.
%   Goal, called in Theory, has a proof for each way in which Condition holds in State.
condition_goal(Theory, Condition, State, Goal) :-
    noted(Theory, dialect(Dialect)),
    !,
    part_goal(Dialect, Theory, State, holds(Condition), Goal).

part_goal(Dialect, Theory, State, Part, Goal) :-
    (   Part = fails(Negated)
    ->  Goal = (\+ Inner),
        part_goal(Dialect, Theory, State, holds(Negated), Inner)
    ;   Part = holds(Condition),
        (   var(Condition)
        ->  Goal = sitcalc_conditions:holds(Theory, Condition, State)
        ;   fixed_goal(Condition, Theory, Fixed)
        ->  Goal = Fixed
        ;   leaf_goal(Dialect, whole(Condition), Theory, State, Whole)
        ->  Goal = Whole
        ;   connected(part_goal(Dialect, Theory, State), Condition, Connected)
        ->  Goal = Connected
        ;   once(leaf_goal(Dialect, atom(Condition), Theory, State, Goal))
        )
    ).

fixed_goal(true, _, true).
fixed_goal(false, _, false).
fixed_goal('$among'(Member, Domain), Theory, sitcalc_conditions:among(Theory, Member, Domain)).

%!  holds(+Theory, +Condition, +State) is nondet.
%   Each condition is translated once.
holds(Theory, Condition, State) :-
    memory(Theory, Memory),
    (   term_attvars(Condition, [_|_])
    ->  condition_goal(Theory, Condition, State, Goal)
    ;   recalled(Memory, goal(Condition), translated(Theory, Condition), Condition-State-Goal)
    ),
    Theory:Goal.

translated(Theory, Written, Condition-State-Goal) :-
    trim_memory(Theory),
    must_be(nonvar, Written),
    copy_term(Written, Condition),
    condition_goal(Theory, Condition, State, Goal).

%!  among(+Theory, ?Member, +Domain) is nondet.
%   Domain is one of the theory language, or as in IndiGolog a predicate that gives a list.
among(Theory, Member, Domain) :-
    (   is_list(Domain)
    ->  member(Member, Domain)
    ;   atom(Domain),
        Goal =.. [Domain, First],
        declares(Theory, predicate, Goal)
    ->  (   \+ \+ ( once(Theory:Goal), is_list(First) )
        ->  once(Theory:Goal),
            member(Member, First)
        ;   call(Theory:Domain, Member)
        )
    ;   Scope = scope(Theory, query, 0),
        domain(Scope, Domain, Expanded),
        domain_values(Scope, Expanded, Values)
    ->  member(Member, Values)
    ;   refuse(not_finite(Domain))
    ).

%!  truth(+Theory, +Condition, -Term) is det.
truth(Theory, Condition, Term) :-
    question(Theory, holds(Condition), Term).

%!  question(+Theory, +Question, -Term) is det.
question(Theory, Question, Term) :-
    (   catch(call_with_inference_limit(unfolded(Question, Theory, Unfolded), 200 000, Result),
              Exception,
              give_up(Exception)),
        Result \== inference_limit_exceeded
    ->  Term = Unfolded
    ;   job(Theory, Question, Term)
    ).

% An error may lie on a path that no world takes, so it is left for the run to find.
give_up(Exception) :-
    \+ memberchk(Exception, [not_unfolded, error(_, _), sitcalc(_, _)]),
    throw(Exception).

unfolded(holds(Condition), Theory, Term) :-
    findall(Guard, guard(Theory, Condition, Guard), Guards),
    list_to_set(Guards, Distinct),
    build(or, Distinct, Term).
unfolded(first(Value, Condition, Default), Theory, Term) :-
    findall(Guard-Value, guard(Theory, Condition, Guard), Found),
    ground(Found),
    maplist(row, Found, Rows),
    term_of(Default, Otherwise),
    decide(Rows, Otherwise, Term).

guard(Theory, Condition, Guard) :-
    noted(Theory, dialect(Dialect)),
    proof(Dialect, Theory, Condition, Guards),
    build(and, Guards, Guard),
    Guard \== value(false).

row(Guard-Value, Tests-Term) :-
    term_of(Value, Term),
    (   Guard == value(true)
    ->  Tests = []
    ;   Tests = [Guard]
    ).

term_of('$term'(Labelled), Term) :- !, bare(Labelled, Term).
term_of(Value, value(Exact)) :- \+ is_open(Value), exact(Value, Exact).

%!  job(+Theory, +Job, -Term) is det.
%   The arguments of Term are the open terms of Job, and then the fluents that it reads.
job(Theory, Job, Term) :-
    holes(Job, Skeleton, Holes),
    pairs_keys_values(Holes, Variables, Labelled),
    maplist(bare, Labelled, Open),
    (   Variables == []
    ->  stored_text(Skeleton, Text)
    ;   stored_text(Variables^Skeleton, Text)
    ),
    job_named(Theory, Text, _, _, Fluents),
    job_name(Text, Variables^Skeleton, Fluents, Name),
    findall(fluent(F), member(F, Fluents), Read),
    append(Open, Read, Arguments),
    (   Arguments == []
    ->  result(Theory, Name, [], Value),
        Term = value(Value)
    ;   Term = call(Name, Arguments)
    ).

job_name(Text, Open, Fluents, Name) :-
    copy_term(Open, Variables^Job, _),
    numbervars(Variables^Job, 0, _),
    once(( words(Job, Format, Terms) ; Format-Terms = "~w"-[Job] )),
    maplist(shown_text, Terms, Texts),
    format(string(Shown), Format, Texts),
    append(Variables, Fluents, Arguments),
    maplist(shown_text, Arguments, Reads),
    atomic_list_concat([Text, Shown|Reads], ' % ', Name).

words(holds(after(Action, P)), "~w after ~w", [P, Action]).
words(holds(P), "~w", [P]).
words(first(Value, P, _), "the first ~w such that ~w", [Value, P]).
words(all(Value, P), "each ~w such that ~w", [Value, P]).
words(next(F, Action), "~w after ~w", [F, Action]).
words(value(_, _, Function), "~w", [Function]).
words(overridden(F, _, _), "~w at the start", [F]).
words(recorded(Action), "the history after ~w", [Action]).

shown_text(Term, Text) :-
    (   Term = extension(Name, Arity)
    ->  Shown = Name/Arity
    ;   spelt(Term, Shown)
    ),
    format(string(Text), "~W", [Shown, [ quoted(true), numbervars(true), spacing(next_argument),
                                         module(sitcalc_golog_operators)
                                       ]]).

job_named(Theory, Name, Variables, Job, Fluents) :-
    remembered(Theory, job(Name), read_job(Theory, Name), job(Variables, Job, Fluents)).

read_job(Theory, Name, job(Variables, Job, Fluents)) :-
    atomics_to_string([Name, "\n"], Text),
    stored_term(Text, Term),
    (   Term = Variables^Job
    ->  true
    ;   Variables-Job = []-Term
    ),
    noted(Theory, dialect(Dialect)),
    once(reads(Dialect, Theory, Job, Fluents)).

:- multifile sitcalc_serve:call_hook/3.

sitcalc_serve:call_hook(Theory, Text, Value) :-
    noted(Theory, dialect(_)),
    term_string(Goal, Text, [module(sitcalc_operators)]),
    Goal =.. [Name|Written],
    \+ declared_name(Theory, _, Name, _),
    maplist(from_python, Written, Values),
    result(Theory, Name, Values, Value).

from_python(Numerator/Denominator, Number) :-
    integer(Numerator),
    integer(Denominator),
    !,
    Number is Numerator rdiv Denominator.
from_python(Written, Value) :-
    exact(Written, Value).

result(Theory, Name, Values, Value) :-
    job_named(Theory, Name, Variables, Job, Fluents),
    append(Variables, Read, Values),
    !,
    maplist(unpacked, Read, Plain),
    pairs_keys_values(Pairs, Fluents, Plain),
    (   run(Job, Theory, Pairs, Found)
    ->  true
    ;   noted(Theory, dialect(Dialect)),
        state(Dialect, Pairs, State),
        answer(Job, Theory, State, Found)
    ),
    exact(Found, Value).

answer(holds(Condition), Theory, State, Truth) :-
    answer(first(true, Condition, false), Theory, State, Truth).
answer(first(Value, Condition, Default), Theory, State, First) :-
    (   holds(Theory, Condition, State)
    ->  must_be(ground, Value),
        First = Value
    ;   First = Default
    ).
answer(all(Value, Condition), Theory, State, Packed) :-
    findall(Value, holds(Theory, Condition, State), Found),
    list_to_set(Found, Distinct),
    packed(Distinct, Packed).

%!  packed(+Term, -Value) is det.
%!  unpacked(+Value, -Term) is det.
%   A value is ground, and its text could not tell the number 1/3 from a term with a slash.
packed(Term, Value) :-
    (   ground(Term),
        is_plain(Term)
    ->  Value = Term
    ;   copy_term(Term, Copy, _),
        numbervars(Copy, 0, _),
        exact(Copy, Exact),
        mapsubterms(fraction, Exact, Marked),
        Value = packed(Marked)
    ).

is_plain(Term) :-
    (   compound(Term)
    ->  \+ ( arg(_, Term, Argument), \+ is_plain(Argument) )
    ;   \+ ( number(Term), \+ integer(Term) )
    ).

fraction(Number, '$fraction'(Numerator, Denominator)) :-
    rational(Number, Numerator, Denominator),
    Denominator > 1.

unpacked(packed(Marked), Term) :-
    !,
    mapsubterms(quotient, Marked, Numbered),
    varnumbers(Numbered, Term).
unpacked(Term, Term).

quotient('$fraction'(Numerator, Denominator), Number) :-
    Number is Numerator rdiv Denominator.
