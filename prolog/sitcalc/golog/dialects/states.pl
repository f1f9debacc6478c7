:- module(sitcalc_states,
          [ first_state/2,              % +Theory, -State
            later_state/4,              % +Theory, +Action, +Before, -After
            happened/4,                 % +Theory, +ActionText, +Before, -After
            performed/4,                % +Theory, ?Written, +State, -Action
            value_token_in/4            % +Theory, +State, +FluentName, -Token
          ]).
:- use_module('../../bridge/wire', [value_token/2]).
:- use_module('../../theory/syntax', [text_term/4]).
:- use_module(conditions, [holds/3, packed/2]).
:- use_module(notes, [noted/2]).
:- autoload(indigolog_values, [history_state/2, state_after/3, performed_in/4, shown_value/4]).
:- autoload(reiter_rules, [is_chosen/2]).
:- autoload(relations, [state_at/3, extension_in/3]).

/** <module> The states of a theory that has only one world

A state is an action and the state before it, as a situation is. It works out a fluent when first
asked, and remembers it. So the axioms run just as under their own interpreter, but a question costs
the same however long the history is.
*/

%!  first_state(+Theory, -State) is det.
first_state(Theory, State) :-
    (   noted(Theory, start(at(Situation)))
    ->  state_at(Theory, at(Situation), State)
    ;   history_state([], State)
    ).

%!  later_state(+Theory, +Action, +Before, -After) is det.
later_state(Theory, Action, Before, After) :-
    (   attvar(Before)
    ->  state_at(Theory, after(Action, Before), After)
    ;   state_after(Action, Before, After)
    ).

%!  happened(+Theory, +ActionText, +Before, -After) is semidet.
%   Fails unless a history may go on with this action.
happened(Theory, Text, Before, After) :-
    text_term(Theory, Text, Action, _),
    ground(Action),
    once(( Theory:action(Action), holds(Theory, poss(Action), Before) )),
    later_state(Theory, Action, Before, After).

%!  performed(+Theory, ?Written, +State, -Action) is nondet.
%   A program that says Written may do Action.
performed(Theory, Written, State, Action) :-
    (   attvar(State)
    ->  Action = Written,
        is_chosen(Theory, Action),
        ( ground(Action) -> once(Theory:action(Action)) ; Theory:action(Action) ),
        Theory:'own poss'(Action, State)
    ;   performed_in(Theory, Written, State, Action)
    ).

%!  value_token_in(+Theory, +State, +FluentName, -Token) is det.
value_token_in(Theory, State, Name, Token) :-
    text_term(Theory, Name, F, _),
    (   \+ attvar(State)
    ->  shown_value(Theory, F, State, Value)
    ;   F = extension(_, _)
    ->  extension_in(State, F, Extension),
        packed(Extension, Value)
    ;   holds(Theory, F, State)
    ->  Value = true
    ;   Value = false
    ),
    value_token(Value, Token).
