:- module(sitcalc_dtgolog,
          [ is_dtgolog/1,               % +Items
            with_choices/2,             % +Items, -New
            reward_term/2               % +Theory, -Term
          ]).
:- use_module(library(apply), [exclude/3]).
:- use_module(library(lists), [append/3, member/2]).
:- use_module(library(occurs), [contains_var/2]).
:- use_module(library(prolog_code), [comma_list/2]).
:- use_module('../../theory/problems', [at/2]).
:- use_module(conditions, [question/3]).
:- use_module(notes, [noted/2]).

/** <module> DT-Golog's dialect (Boutilier, Reiter, Soutchanski and Thrun, 2000)

It is stGolog's under other names, with a reward for each situation. An action for which
nondetActions/3 does not hold in a situation is its own outcome there.
*/

%!  is_dtgolog(+Items) is semidet.
is_dtgolog(Items) :-
    member(Head, [agentAction(_), nondetActions(_, _, _)]),
    memberchk(clause(Head, _, _, _), Items),
    \+ memberchk(clause(choice(_, _), _, _, _), Items),
    !.

%!  with_choices(+Items, -New) is det.
%   New has stGolog's clauses too.
with_choices(Items, New) :-
    findall(clause(Head, Body, Place, unchecked),
            (   member(clause(Written, Condition, Place, _), Items),
                restated(Written, Condition, Head, Body)
            ;   memberchk(clause(nondetActions(_, _, _), _, Place, _), Items),
                chances(Head, Body)
            ),
            Added),
    append(Items, Added, New).

restated(agentAction(A), Body, primitive_action(A), Body).
restated(nondetActions(A, S, Outcomes), Body, choice(A, Outcome), Choosing) :-
    comma_list(Body, Goals),
    exclude(contains_var(S), Goals, Fixed),
    (   var(S),
        Fixed == Goals
    ->  Ways = Outcomes
    ;   Ways = [A|Outcomes]
    ),
    append(Fixed, [must_be(list, Outcomes), member(Outcome, Ways)], All),
    comma_list(Choosing, All).

chances(prob0(Outcome, A, S, P),
        (   nondetActions(A, S, Outcomes)
        ->  memberchk(Outcome, Outcomes),
            prob(Outcome, P, S)
        ;   Outcome = A,
            P = 1
        )).

%!  reward_term(+Theory, -Term) is semidet.
%   Term is what a situation earns: the first solution of reward/2, or `no_value` if there is none.
reward_term(Theory, Term) :-
    noted(Theory, interpreter(dtgolog)),
    noted(Theory, relation(reward(_), _, _, _, Place)),
    at(Place, question(Theory, first(Value, reward(Value), no_value), Term)).
