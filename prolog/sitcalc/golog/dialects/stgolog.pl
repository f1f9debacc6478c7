:- module(sitcalc_stgolog,
          [ ways/3,                     % +Theory, +Action, -Ways
            by_chance/5,                % +Theory, +Action, +Weight, -Outcomes, -Likelihood
            by_outcome/3                % +Ways, +Terms, -Term
          ]).
:- use_module(library(apply), [foldl/5, maplist/4]).
:- use_module(library(lists), [append/3, list_to_set/2, member/2]).
:- use_module('../../language/match', [is_open/1]).
:- use_module('../../theory/problems', [refuse/1, at/2]).
:- use_module('../../language/terms', [build/3]).
:- use_module('../../language/decisions', [decide/3]).
:- use_module(conditions, [question/3]).
:- use_module(notes, [noted/2]).

/** <module> stGolog's stochastic actions

Such an action has a hidden outcome, `_0`, which is drawn from those of its choices that are
possible. Its effects are those of the outcome.
*/

%!  ways(+Theory, +Action, -Ways) is det.
%   What nature may do when the agent does Action.
ways(Theory, Action, Ways) :-
    (   findall(Choice, Theory:choice(Action, Choice), Choices),
        Choices \== []
    ->  (   ground(Choices),
            \+ is_open(Action)
        ->  list_to_set(Choices, Ways)
        ;   refuse(open_choice(Action))
        )
    ;   Ways = [Action]
    ).

%!  by_chance(+Theory, +Action, +Weight, -Outcomes, -Likelihood) is semidet.
%   Fails unless prob0 speaks of Action. Weight is the likelihood that it has without that.
by_chance(Theory, Action, Weight, Outcomes, Likelihood) :-
    chances(Theory, Action, Ways, Chances, Place),
    drawn(Ways, Chances, Place, Outcomes),
    weighed(Weight, Chances, Place, Likelihood).

% An outcome that stands in a history was seen, and weighs each world by its chance there.
chances(Theory, Action, Ways, Chances, Place) :-
    member(Probability, [prob0(Way, Stochastic, _), prob0(Way, _)]),
    noted(Theory, relation(Probability, _, _, _, Place)),
    (   \+ \+ Theory:choice(Action, _)
    ->  Stochastic = Action,
        ways(Theory, Action, Ways)
    ;   catch(once(Theory:choice(Stochastic, Action)), error(_, _), fail),
        Ways = [Action]
    ),
    !,
    functor(Probability, _, Last),
    arg(Last, Probability, P),
    Question = first(P, and(not(not(poss(Way))), Probability), 0),
    findall(Chance, ( member(Way, Ways), at(Place, question(Theory, Question, Chance)) ), Chances).

drawn([_], _, _, []) :- !.
drawn(Ways, Chances, Place, [outcome(hidden('_0', Ways), axiom(Dist, noise, Place))]) :-
    foldl(weighted, Ways, Chances, Pairs, []),
    Dist = apply(categorical, Pairs).

weighted(Way, Chance, [Chance, value(Way)|Rest], Rest).

% stGolog does not make the chances of the possible outcomes add up to 1.
weighed(Weight, Chances, Place, Likelihood) :-
    (   Chances = [Total]
    ->  true
    ;   build(+, Chances, Total)
    ),
    (   Weight = axiom(Factor, Kind, Where)
    ->  build(*, [Factor, Total], Product),
        Likelihood = axiom(Product, Kind, Where)
    ;   Total == value(1)
    ->  Likelihood = none
    ;   Likelihood = axiom(Total, prob0, Place)
    ).

%!  by_outcome(+Ways, +Terms, -Term) is det.
%   Term is that one of Terms which belongs to the way that was drawn.
by_outcome(Ways, Terms, Term) :-
    maplist(row, Ways, Terms, Rows),
    once(append(Others, [_-Last], Rows)),
    decide(Others, Last, Term).

row(Way, Term, [apply(=, [hidden('_0', any), value(Way)])]-Term).
