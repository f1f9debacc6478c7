:- module(sitcalc_initial,
          [ initial_fluents/3,          % +Theory, +Fluents, -Descriptions
            described_fluents/4,        % +Theory, :Start, +Fluents, -Descriptions
            start/3,                    % +Theory, +Fluent, -Start
            fluent_domain/4,            % +Theory, +Written, +Place, -Domain
            initial_axiom/3,            % +Theory, ?Name, -Axiom
            parameter/3                 % +Theory, -Name, -Sign
          ]).
:- use_module(library(apply), [foldl/4]).
:- use_module(library(lists), [append/3, member/2, reverse/2]).
:- use_module('../theory/memo', [memoized/3]).
:- use_module('../theory/problems', [refuse/1, at/2]).
:- use_module('../language/domains', [domain/3, domain_values/3]).
:- use_module('../language/expand', [expand/4]).
:- use_module('../language/fluents', [fluent_declaration/4]).
:- use_module('../language/match', [applies/4]).
:- use_module('../language/terms', [leaves/2, part/2]).
:- use_module(answers, [answer/5, agreed/4]).

/** <module> The initial state

Hook: start_hook(+Theory, +Fluent, -Start) speaks for a fluent that has no `prior` or `initially`.
*/

:- multifile start_hook/3.
:- meta_predicate described_fluents(+, 2, +, -).

%!  initial_fluents(+Theory, +Fluents, -Descriptions) is det.
%   A term fluent(F, Domain, Start, Place) for each of Fluents and all that their priors mention,
%   each after those that it mentions.
initial_fluents(Theory, Fluents, Descriptions) :-
    described_fluents(Theory, start(Theory), Fluents, Descriptions).

%!  described_fluents(+Theory, :Start, +Fluents, -Descriptions) is det.
%   The same, where call(Start, F, Axiom) takes the place of start/3.
described_fluents(Theory, Starting, Fluents, Descriptions) :-
    setup_call_cleanup(trie_new(Seen),
                       foldl(visit(Theory, Starting, Seen, []), Fluents, Descriptions, []),
                       trie_destroy(Seen)).

visit(_, _, Seen, Path, F, Rest, Rest) :-
    trie_lookup(Seen, F, State),
    !,
    (   State = open(_)
    ->  once(append(Between, [F|_], Path)),
        reverse([F|Between], Loop),
        from_least(Loop, [First|Others]),
        trie_lookup(Seen, First, open(Place)),
        append([First|Others], [First], Cycle),
        throw(sitcalc(Place, prior_cycle(Cycle)))
    ;   true
    ).
visit(Theory, Starting, Seen, Path, F, Descriptions, Rest) :-
    (   fluent_declaration(Theory, F, Written, Place)
    ->  fluent_domain(Theory, Written, Place, Domain)
    ;   refuse(not_fluent(F, Theory))
    ),
    call(Starting, F, Start),
    (   Start = axiom(Term, _, Where)
    ->  leaves(Term, Leaves),
        findall(Parent, member(fluent(Parent), Leaves), Parents),
        trie_insert(Seen, F, open(Where))
    ;   Parents = []
    ),
    foldl(visit(Theory, Starting, Seen, [F|Path]), Parents, Descriptions,
          [fluent(F, Domain, Start, Place)|Rest]),
    trie_update(Seen, F, done).

% A cycle reads the same from whichever fluent it is reached.
from_least(Loop, Turned) :-
    msort(Loop, [Least|_]),
    once(append(Before, [Least|After], Loop)),
    append([Least|After], Before, Turned).

%!  start(+Theory, +Fluent, -Start) is det.
%   Start is the axiom that gives the initial value or its distribution, or `none`.
start(Theory, F, Start) :-
    findall(Answer,
            (   answer(Theory, prior(F, E), dist, E, Answer)
            ;   answer(Theory, initially(F, E), value, E, Answer)
            ),
            Answers),
    (   agreed(Answers, F, fluent(F), Axiom)
    ->  Start = Axiom
    ;   start_hook(Theory, F, Axiom)
    ->  Start = Axiom
    ;   Start = none
    ).

%!  fluent_domain(+Theory, +Written, +Place, -Domain) is det.
%   Domain is `any`, `integer`, `real`, range(Low, High) or values(List).
fluent_domain(_, '$any', _, any) :- !.
fluent_domain(Theory, Written, Place, Domain) :-
    at(Place, memoized(domain(Theory, Written), fixed_domain(Theory, Written), Domain)).

fixed_domain(Theory, Written, Fixed) :-
    Scope = scope(Theory, axiom, 0),
    domain(Scope, Written, Domain),
    (   memberchk(Domain, [integer, real])
    ->  Fixed = Domain
    ;   Domain = between(value(Low), value(High))
    ->  (   integer(Low), integer(High), Low =< High
        ->  Fixed = range(Low, High)
        ;   refuse(bad_range(Written))
        )
    ;   domain_values(Scope, Domain, Values)
    ->  (   Values == []
        ->  refuse(empty_domain(Written))
        ;   Fixed = values(Values)
        )
    ;   refuse(not_finite(Written))
    ).

%!  initial_axiom(+Theory, ?Name, -Axiom) is nondet.
%   Each `weight` and each `constraint`.
initial_axiom(Theory, weight, Axiom) :-
    answer(Theory, weight(E), number, E, answer(_, Axiom)).
initial_axiom(Theory, constraint, axiom(Term, constraint, Place)) :-
    applies(Theory, constraint(Formula), _, Place),
    at(Place, constraint(Theory, Formula, Term)).

% Belief may be bounded, also from both sides, but not used inside other formulas.
constraint(Theory, Formula, Term) :-
    expand(scope(Theory, constraint, 0), formula, Formula, Expanded),
    (   \+ has_belief(Expanded)
    ->  Term = Expanded
    ;   (   Expanded = apply(and, Conjuncts)
        ->  member(Conjunct, Conjuncts)
        ;   Conjunct = Expanded
        ),
        (   belief_bound(Conjunct, Bound)
        ->  Term = Bound
        ;   refuse(bad_constraint)
        )
    ).

belief_bound(Term, Term) :-
    \+ has_belief(Term).
belief_bound(apply(Written, Sides), apply(Operator, [apply(bel, [Formula]), Number])) :-
    (   Sides = [apply(bel, [Formula]), Number]
    ->  memberchk(Written-Operator, [(>=)-(>=), (=<)-(=<), (=)-(=)])
    ;   Sides = [Number, apply(bel, [Formula])],
        memberchk(Written-Operator, [(>=)-(=<), (=<)-(>=), (=)-(=)])
    ),
    \+ has_belief(apply(and, [Formula, Number])),
    leaves(Number, Leaves),
    \+ memberchk(fluent(_), Leaves).

has_belief(apply(bel, _)) :- !.
has_belief(part(Id)) :- !, part(Id, Term), has_belief(Term).
has_belief(apply(_, Terms)) :- member(Term, Terms), has_belief(Term), !.

%!  parameter(+Theory, -Name, -Sign) is nondet.
parameter(Theory, Name, Sign) :-
    applies(Theory, parameter(Name, Sign), _, _).
