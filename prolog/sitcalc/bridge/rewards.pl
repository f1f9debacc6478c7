:- module(sitcalc_rewards,
          [ deciding_data/4             % +Subject, +Theory, +Arguments, -Data
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [member/2, nth0/3]).
:- use_module(library(pairs), [pairs_keys/2]).
:- use_module('../theory/syntax', [text_term/4]).
:- use_module('../theory/theory', [axiom/4, declares/3, declared_name/4]).
:- use_module('../language/decisions', [decide/3]).
:- use_module('../language/expand', [expand_axiom/5]).
:- use_module('../language/match', [holes/3, is_open/1]).
:- use_module('../regress/actions', [action_form/3]).
:- use_module('../regress/answers', [answer/5]).
:- use_module('../regress/outcomes', [outcomes/4]).
:- use_module('../bridge/wire', [axiom_data/2, value_token/2]).

/** <module> What a policy asks of a theory: what actions earn, and what they showed

`reward(A, Expr)` is what A earns, in the state before it. Matching clauses add up. Nothing else
reads them, so a theory whose reward/2 names none of its actions has no rewards.

A theory that was converted from a POMDP has the table `reward(Name, State)` instead, and may
define `discount`.
*/

%!  deciding_data(+Subject, +Theory, +Arguments, -Data) is det.
%   For "rewards", Data is [HasDiscount, Axioms] with a list of summands for each action.
%   For "earns", it is 1 if any action does, and else 0.
%   For "done", it is the index of the first action of which the done one is an instance, and then
%   [Token] for each of its `_` that was given a value, or []. It is [] if there is no such action.
deciding_data("rewards", Theory, [Texts], [HasDiscount, Axioms]) :-
    maplist(reward_data(Theory), Texts, Axioms),
    (   is_converted(Theory),
        declares(Theory, define, discount)
    ->  HasDiscount = 1
    ;   HasDiscount = 0
    ).
deciding_data("earns", Theory, [], Data) :-
    (   ( has_reward_clauses(Theory) ; is_converted(Theory) )
    ->  Data = 1
    ;   Data = 0
    ).
deciding_data("done", Theory, [Texts, DoneText], Data) :-
    action(Theory, DoneText, Done),
    (   nth0(Index, Texts, Text),
        action(Theory, Text, Action),
        holes(Action, Skeleton, Holes),
        Skeleton = Done
    ->  pairs_keys(Holes, Values),
        maplist(given_data, Values, Given),
        Data = [Index, Given]
    ;   Data = []
    ).

action(Theory, Text, Action) :-
    text_term(Theory, Text, Written, _),
    action_form(Theory, Written, Action).

given_data(Value, []) :- is_open(Value), !.
given_data(Value, [Token]) :- value_token(Value, Token).

reward_data(Theory, _, []) :-
    \+ has_reward_clauses(Theory),
    \+ is_converted(Theory),
    !.
reward_data(Theory, Text, Data) :-
    action(Theory, Text, Form),
    outcomes(Theory, Form, _, Action),
    findall(Axiom, reward(Theory, Action, Axiom), Axioms),
    maplist(axiom_data, Axioms, Data).

%!  reward(+Theory, +Action, -Axiom) is nondet.
%   Axiom is one summand of what Action earns: 0 in the worlds where its clause does not apply.
reward(Theory, Action, axiom(Term, reward, Place)) :-
    has_reward_clauses(Theory),
    answer(Theory, reward(Action, E), number, E, answer(Tests, axiom(Earned, _, Place))),
    decide([Tests-Earned], value(0), Term).
reward(Theory, Action, axiom(Term, reward, Place)) :-
    is_converted(Theory),
    functor(Action, Name, _),
    once(axiom(Theory, define(reward(Name, _), _), _, Place)),
    expand_axiom(Theory, number, reward(Name, state), Place, Term).

is_converted(Theory) :-
    declares(Theory, define, reward(_, _)),
    declares(Theory, fluent, state).

% Once one clause is about an action, another that is about none is misspelt.
has_reward_clauses(Theory) :-
    (   declared_name(Theory, option, extended, 0)
    ->  \+ ( axiom(Theory, reward(First, Last), _, _), is_of_situation(First, Last) )
    ;   true
    ),
    findall(A-Place, axiom(Theory, reward(A, _), _, Place), Clauses),
    once(( member(Action-_, Clauses), may_be_action(Theory, Action) )),
    forall(( member(Other-Place, Clauses), \+ may_be_action(Theory, Other) ),
           throw(sitcalc(Place, undeclared_action(Other, Theory)))).

% A theory in a dialect may have DT-Golog's reward(R, S).
is_of_situation(R, S) :- var(S), \+ compound(R).
is_of_situation(_, S) :- S == s0 ; subsumes_term(do(_, _), S).

may_be_action(_, Action) :- var(Action), !.
may_be_action(Theory, Action) :- callable(Action), declares(Theory, action, Action).
