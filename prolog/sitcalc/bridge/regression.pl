:- module(sitcalc_regression,
          [ regression_data/5           % +Theory, +Formulas, +Actions, +Each, -Data
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [append/3]).
:- use_module('../regress/history', [regress_history/6]).
:- use_module('../regress/simplify', [simplified/3]).
:- use_module('../regress/variables', [waiting/2]).
:- use_module(wire, [term_tokens/2, axiom_data/2, effect_data/2]).

/** <module> A regression as data for Python
*/

%!  regression_data(+Theory, +Formulas, +Actions, +Each, -Data) is det.
%   Formulas is the text of the query, or a list of it and those of its conditions. Data has a row
%   for each stage of regress_history/6: [SettledClaims, OpenClaims, Axioms]. Unless Each is 1, only
%   the stage that reaches the initial state has its open claims and axioms.
regression_data(Theory, Formulas, Actions, Each, Data) :-
    (   Formulas = [Formula|Conditions]
    ->  true
    ;   Formula-Conditions = Formulas-[]
    ),
    regress_history(Theory, Formula, Conditions, Actions, stage_data(Each), Data).

stage_data(0, stage(Time, Settled, _, _), [Data, [], []]) :-
    Time > 0,
    !,
    maplist(claim_data, Settled, Data).
stage_data(_, stage(_, Settled, Claims, Used), [Data, OpenData, UsedData]) :-
    maplist(claim_data, Settled, Data),
    Claims = [claim(_, Formula, _), claim(_, Precondition, _)|Others],
    simplified(and, [Precondition, Formula], Both),
    findall(claim(later(Name, Time), Term, _), waiting(Time, claim(named(Name), Term, _)), Waiting),
    append([claim(formula, Both, _), claim(normaliser, Precondition, _)|Others], Waiting, Open),
    maplist(claim_data, Open, OpenData),
    maplist(used_data, Used, UsedData).

used_data(F-Axiom, Data) :- !, effect_data(F-Axiom, Data).
used_data(Axiom, [""|Data]) :- axiom_data(Axiom, Data).

claim_data(claim(later(Name, Time), Term, _), Data) :-
    !,
    claim_data(claim(named(Name), apply(after, [value(Time), Term]), _), Data).
claim_data(claim(Role, Term, _), [Kind, Key, Tokens]) :-
    Role =.. [Name|Keys],
    atom_string(Name, Kind),
    atomics_to_string(Keys, Key),
    term_tokens(Term, Tokens).
