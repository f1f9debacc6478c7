:- module(sitcalc_golog_actions,
          [ chosen/3                    % +Context, ?Written, -Action
          ]).
:- use_module(library(lists), [member/2]).
:- use_module(library(terms), [mapargs/3]).
:- use_module('../language/functions', [function/3]).
:- use_module('../regress/actions', [action_form/3, declared/3]).
:- use_module('../language/match', [subterm/3]).
:- use_module('../regress/outcomes', [with_lists/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/theory', [declares/3]).
:- use_module(conditions, [possibly/2, known_value/3, listed_action/2]).
:- use_module(syntax, [is_agents/2]).
:- use_module('dialects/notes', [noted/2]).
:- autoload('dialects/formulas', [is_function/2]).
:- autoload('dialects/indigolog_values', [is_named_in/2]).
:- autoload('dialects/reiter_rules', [is_chosen/2]).

/** <module> The primitive actions of a Golog program

An action in a program may have variables, and arguments that mention fluents. In a history it has
neither, but for `_` in the place of what nature chooses.
*/

%!  chosen(+Context, ?Written, -Action) is nondet.
%   Action is one that the theory declares. Whether it is possible is not always looked at.
chosen(Context, Written, Action) :-
    Context = context(Theory, _),
    with_values(Context, Written, Action),
    (   \+ ground(Action),
        noted(Theory, interpreter(dtgolog))
    ->  Theory:agentAction(Action)
    ;   true
    ),
    (   ground(Action)
    ->  is_declared(Theory, Action)
    ;   is_dialects(Theory, Action)
    ->  (   possibly(Context, and('$primitive'(Action), poss(Action)))
        ;   noted(Theory, dialect(reiter)),
            Theory:choice(Action, Outcome),
            possibly(Context, poss(Outcome))
        ),
        ( ground(Action) -> true ; refuse(open_action(Action)) )
    ;   listed_action(Theory, Action),
        with_lists(Theory, Action)
    ).

is_dialects(Theory, Action) :-
    noted(Theory, dialect(_)),
    (   var(Action)
    ->  true
    ;   \+ ( member(Head, [action(Action), noise(Action, _, _), reading(Action, _, _)]),
             noted(Theory, native(Head, _))
           )
    ).

is_declared(Theory, Action) :-
    catch(( action_form(Theory, Action, Form), declared(Theory, Form, _) ),
          sitcalc(_, undeclared_action(_, _)),
          fail),
    (   \+ is_dialects(Theory, Action)
    ->  true
    ;   noted(Theory, dialect(reiter))
    ->  \+ \+ is_chosen(Theory, Action)
    ;   \+ \+ ( noted(Theory, built_in_action(Action)) ; Theory:prim_action(Action) )
    ).

with_values(Context, Written, Action) :-
    Context = context(Theory, _),
    (   compound(Written),
        \+ names_fluent(Theory, Written)
    ->  mapargs(argument_value(Context), Written, Action)
    ;   Action = Written
    ).

% An action that asks for the name of a fluent, as IndiGolog's set(F) does, gets the name.
names_fluent(Theory, Written) :-
    noted(Theory, dialect(indigolog)),
    is_named_in(Theory, Written).
names_fluent(Theory, Written) :-
    mapargs(anonymous(Theory), Written, Other),
    Other \== Written,
    \+ \+ catch(Theory:action(Written), error(_, _), fail),
    \+ catch(Theory:action(Other), error(_, _), fail).

anonymous(Theory, Written, Argument) :-
    (   callable(Written),
        declares(Theory, fluent, Written)
    ->  Argument = '$other'
    ;   Argument = Written
    ).

argument_value(Context, Written, Value) :-
    Context = context(Theory, _),
    (   subterm(Written, _, Part),
        callable(Part),
        is_computed(Theory, Part)
    ->  known_value(Context, Written, Value)
    ;   Value = Written
    ).

is_computed(Theory, Part) :- is_agents(Theory, Part).
is_computed(Theory, Part) :-
    noted(Theory, dialect(reiter)),
    is_function(Theory, Part).
is_computed(Theory, Part) :-
    declares(Theory, Kind, Part),
    memberchk(Kind, [fluent, define]),
    \+ noted(Theory, relation(Part, _, _, _, _)).
is_computed(Theory, Part) :-
    compound(Part),
    functor(Part, Name, Arity),
    function(Name, Arity, _),
    \+ noted(Theory, dialect(_)),
    catch(( Number is Part, rational(Number) ), error(_, _), fail).
