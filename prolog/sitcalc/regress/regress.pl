:- module(sitcalc_regress,
          [ regress_weight/3,           % +Action, +Claims, -Before
            regress_term/3,             % +Action, +Term, -Before
            claim/3                     % +Role, +Term, -Claim
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module('../language/terms', [leaves/2]).
:- use_module(simplify, [simplified/3]).

/** <module> The regression operators T and R

These are Definitions 2, 3 and 7 of Belle and Levesque, "Reasoning about probabilities in dynamic
systems using goal regression" (UAI 2013), for one action. history.pl repeats them back to S0.

Terms leave out their situation, so each operator takes a term about do(a, s) to one about s. The
action a is action(Effects, Precondition, Likelihoods), all about s. Effects pairs each fluent that
a changes with the right side of its successor state axiom.

The paper's weight P(x, phi, s) is a list of claims, claim(Role, Term, Fluents), with these Roles:

    formula          phi; always the first
    possible         the preconditions so far, which the normaliser has too; always the second
    given            a condition on the belief
    factor(K)        the likelihood of action K
    reading(K)       the density of a reading of action K
    hidden(Name)     the distribution of a value that the agent does not see
    named(Name)      the meaning of a variable
*/

%!  regress_term(+Action, +Term, -Before) is det.
%   T, of Definition 2. Its item 4 is the discrete case of regress_weight/3.
regress_term(Action, Term, Before) :-
    once(t(Term, Action, Before)).

% 1. What does not depend on the situation stays as it is.
t(value(V), _, value(V)).
t(parameter(Name), _, parameter(Name)).
t(hidden(Name, Values), _, hidden(Name, Values)).
% A formula may be the value of a fluent, or the condition of an `if`.
t(apply(Operator, Arguments), Action, Before) :-
    r(apply(Operator, Arguments), Action, Before).
% 2. A function that is no fluent is applied to its regressed arguments.
t(apply(Function, Terms), Action, Before) :-
    maplist(regress_term(Action), Terms, Regressed),
    rebuilt(Function, Terms, Regressed, Before).
t(call(Name, Terms), Action, call(Name, Regressed)) :-
    maplist(regress_term(Action), Terms, Regressed).
t(fault(Problem, Terms), Action, fault(Problem, Regressed)) :-
    maplist(regress_term(Action), Terms, Regressed).
% 3. A fluent gives way to the right side of its successor state axiom, or else keeps its value.
t(fluent(F), action(Effects, _, _), Value) :-
    memberchk(F-Value, Effects).
t(fluent(F), _, fluent(F)).

% R, of Definition 3. A formula that is none of its cases is a term with a truth value.
regress_formula(Action, Formula, Before) :-
    (   r(Formula, Action, Regressed)
    ->  Before = Regressed
    ;   regress_term(Action, Formula, Before)
    ).

% 1. An equality is that of the regressed terms.
r(apply(=, Terms), Action, Before) :-
    maplist(regress_term(Action), Terms, Regressed),
    rebuilt(=, Terms, Regressed, Before).
% 2. So it is with any other predicate that is no fluent.
r(apply(Predicate, Terms), Action, Before) :-
    memberchk(Predicate, [\=, <, =<, >, >=, in, between, integer, number]),
    maplist(regress_term(Action), Terms, Regressed),
    rebuilt(Predicate, Terms, Regressed, Before).
% 3. Poss(a, now) gives way to the right side of the precondition axiom.
r(poss, action(_, Precondition, _), Precondition).
% 4. Negation. Quantifiers have been written out over their Domains, as cases of 5.
r(apply(not, [Formula]), Action, Before) :-
    regress_formula(Action, Formula, Regressed),
    rebuilt(not, [Formula], [Regressed], Before).
% 5. Conjunction and disjunction.
r(apply(Connective, Formulas), Action, Before) :-
    memberchk(Connective, [and, or]),
    maplist(regress_formula(Action), Formulas, Regressed),
    rebuilt(Connective, Formulas, Regressed, Before).

rebuilt(Operator, Arguments, Regressed, Term) :-
    (   Regressed == Arguments
    ->  Term = apply(Operator, Arguments)
    ;   simplified(Operator, Regressed, Term)
    ).

%!  regress_weight(+Action, +Claims, -Before) is det.
%   Definition 7, item 4: T of P(x, phi, do(a, s)). One action may both change the world and sense.
regress_weight(Action, Claims, Before) :-
    physical(Action, Claims, Regressed),
    sensing(Action, Regressed, Before).

% (a) The paper has `Poss implies R[phi]`, which would count the worlds where the action was
% impossible for both phi and its negation. By its axiom P2 they have no weight: `Poss and R[phi]`.
physical(Action, Claims, [Formula, Possible|Others]) :-
    maplist(regress_claim(Action), Claims, [Formula, Later|Others]),
    regress_formula(Action, poss, Precondition),
    (   Precondition == value(true)
    ->  Possible = Later
    ;   Later = claim(possible, Preconditions, _),
        simplified(and, [Precondition, Preconditions], Both),
        claim(possible, Both, Possible)
    ).

% (b) The likelihood is a factor. The paper takes it at the fluent's initial value. Here it is
% regressed like any other term, so that it weighs the value that was sensed.
sensing(action(_, _, Likelihoods), Claims, Weighed) :-
    append(Claims, Likelihoods, Weighed).

regress_claim(Action, claim(Role, Term, Fluents), Claim) :-
    Action = action(Effects, _, _),
    (   member(F-_, Effects),
        memberchk(F, Fluents)
    ->  regress_term(Action, Term, Before),
        claim(Role, Before, Claim)
    ;   Claim = claim(Role, Term, Fluents)
    ).

%!  claim(+Role, +Term, -Claim) is det.
claim(Role, Term, claim(Role, Term, Fluents)) :-
    leaves(Term, Leaves),
    findall(F, member(fluent(F), Leaves), Fluents).
