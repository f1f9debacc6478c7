:- module(sitcalc_reiter_start, []).
:- use_module(library(apply), [foldl/4]).
:- use_module(library(lists), [append/3, list_to_set/2, member/2]).
:- use_module('../../language/enumerate', [listed/4]).
:- use_module('../../theory/problems', [refuse/1, at/2]).
:- use_module('../../language/terms', [build/3]).
:- use_module('../../language/decisions', [decide/3]).
:- use_module('../../theory/theory', [axiom/4, axiom/5]).
:- use_module(conditions, [condition_goal/4, job/3, packed/2, unpacked/2]).
:- use_module(notes, [noted/2]).
:- use_module(relations, [extensions_at/4, general_atom/2]).

/** <module> The initial situation of a theory in Reiter's dialect

It is `s0`, or in stGolog one of those that init/1 lists. A native `prior` or `initially` overrides
the facts about it: for one atom, `prior(on(3), bernoulli(0.5))`, or for a relation taken as a
function, `prior(currentFloor, discrete_uniform(1, 6))`.
*/

:- multifile sitcalc_initial:start_hook/3, sitcalc_conditions:reads/4, sitcalc_conditions:run/4.

sitcalc_initial:start_hook(Theory, F, axiom(Term, initially, Place)) :-
    noted(Theory, dialect(reiter)),
    (   F = extension(_, _),
        general_atom(F, Atom)
    ;   Atom = F
    ),
    noted(Theory, relation(Atom, _, _, stored, Place)),
    !,
    at(Place, start(Theory, F, Atom, Term)).

start(Theory, Atom, Atom, Term) :-
    !,
    (   noted(Theory, function(Function, Value, Atom)),
        is_overridden(Theory, Function)
    ->  build(=, [fluent(Function), value(Value)], Term)
    ;   initially(Theory, truth_at(Theory, Atom), Term)
    ).
start(Theory, F, Atom, Term) :-
    initially(Theory, extension_of(Theory, F), Written),
    findall(Override, override(Theory, Atom, Override), Found),
    list_to_set(Found, Overrides),
    (   Overrides == []
    ->  Term = Written
    ;   job(Theory, overridden(F, '$term'(Written), Overrides), Term)
    ).

:- meta_predicate initially(+, 2, -).

initially(Theory, ValueAt, Term) :-
    (   noted(Theory, start(at(Situation)))
    ->  call(ValueAt, Situation, Value),
        Term = value(Value)
    ;   findall([apply(=, [fluent(initial_situation), value(S)])]-value(Value),
                ( Theory:init(S), call(ValueAt, S, Value) ),
                Rows),
        once(append(Others, [_-Last], Rows)),
        decide(Others, Last, Term)
    ).

truth_at(Theory, Atom, Situation, Truth) :-
    condition_goal(Theory, Atom, Situation, Goal),
    (   \+ Theory:Goal
    ->  Truth = false
    ;   Truth = true
    ).

extension_of(Theory, F, Situation, Extension) :-
    extensions_at(Theory, [F], at(Situation), [_-Found]),
    packed(Found, Extension).

start_axiom(Theory, F, Body, Place) :-
    member(Head, [prior(F, _), initially(F, _)]),
    axiom(Theory, Head, Body, Place).

is_overridden(Theory, Function) :-
    \+ noted(Theory, relation(Function, _, _, _, _)),
    start_axiom(Theory, Function, Body, _),
    Theory:Body,
    !.

% Each fluent with a start of its own that bears on the relation of Atom.
override(Theory, Atom, F-'$term'(fluent(F))) :-
    (   noted(Theory, function(F, _, Atom)),
        \+ noted(Theory, relation(F, _, _, _, _))
    ;   F = Atom
    ),
    start_axiom(Theory, F, Body, Place),
    (   listed(Theory, F, Body, Instances)
    ->  member(F, Instances)
    ;   throw(sitcalc(Place, unlisted_prior(F)))
    ).

sitcalc_conditions:reads(reiter, _, overridden(_, _, _), []).

sitcalc_conditions:run(overridden(F, Written, Overrides), Theory, _, Extension) :-
    unpacked(Written, Atoms),
    (   is_list(Atoms),
        ground(Atoms)
    ->  foldl(overriding(Theory, F), Overrides, Atoms, New),
        packed(New, Extension)
    ;   F = extension(Name, _),
        refuse(unlisted_start(Name))
    ).

overriding(Theory, F, Overridden-Value, Atoms, New) :-
    (   general_atom(F, General),
        subsumes_term(General, Overridden)
    ->  (   Value \== true
        ->  findall(Atom, ( member(Atom, Atoms), Atom \== Overridden ), New)
        ;   memberchk(Overridden, Atoms)
        ->  New = Atoms
        ;   append(Atoms, [Overridden], New)
        )
    ;   noted(Theory, function(Overridden, Last, Pattern)),
        findall(Atom, ( member(Atom, Atoms), Atom \= Pattern ), Others),
        Last = Value,
        append(Others, [Pattern], New)
    ).
