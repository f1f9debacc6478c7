:- module(sitcalc_direct,
          [ direct_data/5               % +Theory, +Relations, +Actions, +Formulas, -Data
          ]).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(lists), [list_to_set/2, member/2, sum_list/2]).
:- use_module(library(solution_sequences), [limit/2]).
:- use_module('../syntax', [action_text/2]).
:- use_module('../../theory/problems', [at/2]).
:- use_module('../../theory/syntax', [text_term/4, exact/2]).
:- use_module('../../theory/theory', [declares/3]).
:- use_module('../../bridge/wire', [value_token/2]).
:- use_module(conditions, [condition_goal/4]).
:- use_module(notes, [noted/2]).
:- autoload(indigolog_values, [history_state/2, state_after/3]).

/** <module> A theory run as its own interpreter would run it

The clauses are called on whole situations, with nothing unfolded. This is what
`sitcalc compare` holds the translation against.
*/

%!  direct_data(+Theory, +Relations, +Actions, +Formulas, -Data) is det.
%   Data is ["slow"], ["impossible"], or ["beliefs", Pairs]. The Pairs are [Formula, Belief], for
%   Formulas and for any other atom of Relations that Prolog finds to hold.
direct_data(Theory, Relations, Texts, Formulas, Data) :-
    maplist(read_in(Theory), Texts, Actions),
    Goal = answer(Theory, Relations, Actions, Formulas, Answer),
    call_with_inference_limit(Goal, 500 000, Result),
    (   Result == inference_limit_exceeded
    ->  Data = ["slow"]
    ;   Data = Answer
    ).

read_in(Theory, Text, Term) :-
    text_term(Theory, Text, Term, _).

answer(Theory, Relations, Actions, Given, Answer) :-
    findall(Run,
            ( forall(member(Action, Actions), Theory:action(Action)),
              start(Theory, Start),
              foldl(done(Theory), Actions, Start, Run)
            ),
            Runs),
    weight(Theory, Runs, true, Total),
    (   Total =:= 0
    ->  Answer = ["impossible"]
    ;   findall(Text, ( member(S-_, Runs), true_atom(Theory, Relations, S, Text) ), Found, Given),
        list_to_set(Found, Formulas),
        maplist(belief(Theory, Runs, Total), Formulas, Pairs),
        Answer = ["beliefs", Pairs]
    ).

start(Theory, S-1) :- noted(Theory, dialect(indigolog)), history_state([], S).
start(Theory, S-1) :- noted(Theory, start(at(S))).
start(Theory, S-P) :- noted(Theory, start(init)), Theory:(init(S), once(initProb(S, P))).

done(Theory, Action, S-P, Later-P) :-
    noted(Theory, dialect(indigolog)),
    !,
    holds(Theory, poss(Action), S),
    state_after(Action, S, Later).
done(Theory, Action, S-P, Later-Weight) :-
    findall(Way, Theory:choice(Action, Way), Found),
    (   Found == []
    ->  Way = Action,
        ignore(catch(Theory:choice(Stochastic, Way), error(_, _), fail))
    ;   Stochastic = Action,
        list_to_set(Found, Ways),
        member(Way, Ways)
    ),
    holds(Theory, poss(Way), S),
    chance(Theory, Stochastic, Way, S, Chance),
    Weight is P * Chance,
    noted(Theory, after(Way, S, Later)).

chance(Theory, Stochastic, Way, S, Chance) :-
    (   nonvar(Stochastic),
        member(Goal, [prob0(Way, Stochastic, S, Chance), prob0(Way, S, Chance)]),
        declares(Theory, predicate, Goal)
    ->  once(Theory:Goal)
    ;   Chance = 1
    ).

holds(Theory, Condition, S) :-
    condition_goal(Theory, Condition, S, Goal),
    \+ \+ Theory:Goal.

true_atom(Theory, Relations, S, Text) :-
    member(extension(Name, Arity), Relations),
    functor(Atom, Name, Arity),
    noted(Theory, relation(Atom, S, Goal, stored, _)),
    catch(findall(Atom, limit(200, Theory:Goal), Atoms), error(_, _), fail),
    member(Atom, Atoms),
    ground(Atom),
    action_text(Atom, Text).

belief(Theory, Runs, Total, Text, [Text, Token]) :-
    read_in(Theory, Text, Formula),
    at(theory, weight(Theory, Runs, Formula, Weight)),
    Quotient is Weight / Total,
    exact(Quotient, Belief),
    value_token(Belief, Token).

weight(Theory, Runs, Formula, Weight) :-
    findall(P, ( member(S-P, Runs), holds(Theory, Formula, S) ), Weights),
    sum_list(Weights, Weight).
