:- module(sitcalc_golog_actions,
          [ chosen/3,                   % +Context, ?Written, -Action
            may_be_done/2,              % +Context, +Action
            action_text/2               % +Action, -Text
          ]).
:- use_module(library(apply), [maplist/2]).
:- use_module(library(lists), [member/2]).
:- use_module(library(terms), [mapargs/3, mapsubterms/3]).
:- use_module('../regress/actions', [action_form/3, with_constants/3, declared/3, subterm/3]).
:- use_module('../language/expand', [function/3]).
:- use_module(conditions, [possibly/2, known_value/3]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../regress/repertoire', [repertoire/3]).
:- use_module('../theory/syntax', [text_term/4, spelt/2]).
:- use_module('../theory/theory', [declares/3]).
:- use_module('dialects/notes', [noted/2]).
:- autoload('dialects/formulas', [is_function/2]).
:- autoload('dialects/reiter_rules', [is_chosen/2]).

/** <module> The primitive actions of a Golog program

An action in a program may have variables, and arguments that mention fluents. In a history it has
neither, but for `_` in the place of what nature chooses.
*/

%!  chosen(+Context, ?Written, -Action) is nondet.
%   Action is one that the theory declares. Whether it is possible is not always looked at.
chosen(Context, Written, Action) :-
    Context = context(Theory, _),
    (   ground(Written)
    ->  with_values(Context, Written, Action),
        is_declared(Theory, Action)
    ;   is_dialects(Theory, Written)
    ->  possibly(Context, and('$primitive'(Written), poss(Written))),
        (   ground(Written)
        ->  Action = Written
        ;   refuse(open_action(Written))
        )
    ;   with_values(Context, Written, Action),
        instance(Theory, Action)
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
    (   noted(Theory, dialect(reiter)),
        is_dialects(Theory, Action)
    ->  \+ \+ is_chosen(Theory, Action)
    ;   true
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

is_computed(_, bel(_)).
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

instance(Theory, Action) :-
    action_text(Action, Pattern),
    repertoire(Theory, Pattern, [Listed, Found]),
    (   Listed == "listed"
    ->  member(Text, Found),
        text_term(Theory, Text, Instance, _),
        with_constants(Theory, Instance, Action)
    ;   refuse(open_action(Action))
    ).

%!  may_be_done(+Context, +Action) is semidet.
may_be_done(Context, Action) :-
    catch(once(possibly(Context, poss(Action))), sitcalc(_, poss_needs_outcome(_)), true).

%!  action_text(+Action, -Text) is det.
action_text(Action, Text) :-
    copy_term(Action, Copy, _),
    term_variables(Copy, Blanks),
    maplist(=('$VAR'('_')), Blanks),
    mapsubterms(decimal, Copy, Spelt),
    format(string(Text), "~W", [Spelt, [quoted(true), numbervars(true)]]).

% A dialect would take 1/3 for a term, so what no decimal spells is written as 1r3.
decimal(Number, Decimal) :-
    rational(Number),
    spelt(Number, Decimal),
    number(Decimal).
