:- module(sitcalc_conditions,
          [ condition_goal/4,           % +Theory, +Condition, ?State, -Goal
            condition_atom/2,           % +Condition, -Atom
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
:- use_module('../syntax', [connective/2, bound/4, stored_text/2, stored_term/2]).
:- use_module('../../language/match', [holes/3, is_open/1, bare/2]).
:- use_module('../../theory/problems', [refuse/1]).
:- use_module('../../theory/syntax', [exact/2]).
:- use_module('../../language/terms', [build/3, decide/3]).
:- use_module('../../theory/theory', [declares/3, declared_name/4, remembered/4]).
:- use_module(notes, [noted/2]).

/** <module> The conditions of a dialect, as terms of the internal form

A question about one state is one of:

    holds(Condition)                    true or false
    first(Value, Condition, Default)    Value in the first proof
    all(Value, Condition)               the distinct Values, in the order of their proofs

It is unfolded to a term over fluents where that can be done. Otherwise it becomes a job: a `call`
on the fluents that it may read, which Python sends back for each world and remembers. A job's name
is its own text, so nothing needs to be kept for it here.

Each dialect defines these hooks, whose first argument is its name:

    atom_goal(+Dialect, +Theory, +Atom, ?State, -Goal)
    proof(+Dialect, +Theory, +Condition, -Guards)    nondet; throws if it cannot unfold
    reads(+Dialect, +Theory, +Job, -Fluents)
    state(+Dialect, +FluentValuePairs, -State)
    run(+Job, +Theory, +FluentValuePairs, -Value)    for jobs of its own
*/

:- multifile atom_goal/5, proof/4, reads/4, state/3, run/4.

%!  condition_goal(+Theory, +Condition, ?State, -Goal) is det.
%   Goal, called in Theory, has a proof for each way in which Condition holds in State.
condition_goal(Theory, Condition, State, Goal) :-
    (   var(Condition)
    ->  Goal = sitcalc_conditions:holds(Theory, Condition, State)
    ;   connective(Condition, Plain)
    ->  plain_goal(Plain, Theory, State, Goal)
    ;   Condition = '$among'(Member, Domain)
    ->  Goal = sitcalc_conditions:among(Theory, Member, Domain)
    ;   memberchk(Condition, [true, false])
    ->  Goal = Condition
    ;   noted(Theory, dialect(Dialect)),
        atom_goal(Dialect, Theory, Condition, State, Goal)
    ).

plain_goal(and(P, Q), Theory, State, (A, B)) :-
    condition_goal(Theory, P, State, A),
    condition_goal(Theory, Q, State, B).
plain_goal(or(P, Q), Theory, State, (A ; B)) :-
    condition_goal(Theory, P, State, A),
    condition_goal(Theory, Q, State, B).
plain_goal(not(P), Theory, State, \+ Goal) :-
    condition_goal(Theory, P, State, Goal).
plain_goal(some(Names, P), Theory, State, Goal) :-
    bound(Names, P, _, Instance),
    condition_goal(Theory, Instance, State, Goal).

:- public holds/3.

holds(Theory, Condition, State) :-
    must_be(nonvar, Condition),
    condition_goal(Theory, Condition, State, Goal),
    Theory:Goal.

%!  condition_atom(+Condition, -Atom) is nondet.
condition_atom(Condition, Atom) :-
    (   connective(Condition, Plain)
    ->  (   Plain = some(Names, P)
        ->  bound(Names, P, _, Part)
        ;   arg(_, Plain, Part)
        ),
        condition_atom(Part, Atom)
    ;   Atom = Condition
    ).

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
    atom_string(Name, Text),
    job_named(Theory, Name, _, _, Fluents),
    findall(fluent(F), member(F, Fluents), Read),
    append(Open, Read, Arguments),
    (   Arguments == []
    ->  result(Theory, Name, [], Value),
        Term = value(Value)
    ;   Term = call(Name, Arguments)
    ).

job_named(Theory, Name, Variables, Job, Fluents) :-
    remembered(Theory, job(Name), read_job(Theory, Name), job(Variables, Job, Fluents)).

read_job(Theory, Name, job(Variables, Job, Fluents)) :-
    stored_term(Name, Term),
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
