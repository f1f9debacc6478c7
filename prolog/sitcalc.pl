:- module(sitcalc,
          [ load_theory/1,              % +Files
            bel/2,                      % +Formula, -Belief
            bel/3,                      % +Formula, +History, -Belief
            exact/3,                    % +Formula, +History, -Value
            regress/3,                  % +Formula, +History, -Regressed
            explain/2,                  % +Formula, +History
            posterior/3,                % +Expression, +History, -Summary
            bounds/4,                   % +Formula, +History, -Low, -High
            log_evidence/2,             % +History, -Log
            plan/2,                     % +Program, -Actions
            plan/3,                     % +Program, +History, -Actions
            chance/3,                   % +Formula, +Program, -Probability
            chance/4,                   % +Formula, +Program, +History, -Probability
            bind_parameter/2,           % +Name, +Value
            op(900, fy, not),
            op(930, xfy, and),
            op(940, xfy, or),
            op(950, xfy, implies),
            op(700, xfx, in),
            op(690, xfx, ::),
            op(700, xfy, <),
            op(700, xfy, =<),
            op(700, xfy, <=),
            op(700, xfy, >),
            op(700, xfy, >=),
            op(960, xfy, #),
            op(800, xfy, &),
            op(0, fx, table)
          ]).
:- use_module('sitcalc/bridge/repl').

/** <module> Degrees of belief in the situation calculus

    ?- load_theory('examples/wall.pl').
    ?- bel(h =< 5, [fwd(-2), sonar(8)], B).
    B = 0.04514506678360421.

A History is a list of actions, oldest first, or a situation `do(A, do(..., s0))`. A formula or a
history may also be given as a string. Errors are thrown as sitcalc_error(Kind, Message), where Kind
is `theory`, `query`, `undefined`, `limit` or `setup`.

Prolog regresses, and a Python child process does the numerics. The child is the Python named by the
environment variable SITCALC_PYTHON, or else the first one found that has the package `sitcalc`.
*/

%!  load_theory(+Files) is det.
%   Make the theory in one file, or in a list of files joined, the one that is asked about.
%   make/0 reads it again.
load_theory(Files) :-
    use_theory(Files).

%!  bind_parameter(+Name, +Value) is det.
%   Set a parameter of the theory, until the next load_theory/1.
bind_parameter(Name, Value) :-
    use_binding(Name, Value).

%!  bel(+Formula, -Belief) is det.
%!  bel(+Formula, +History, -Belief) is det.
%   Belief is the degree of belief in Formula after History, or at the start.
bel(Formula, Belief) :-
    bel(Formula, [], Belief).

bel(Formula, History, Belief) :-
    ask(bel, [term(Formula), history(History)], Belief).

%!  exact(+Formula, +History, -Value) is det.
%   Value is the belief as a rational, or else as an arithmetic term.
exact(Formula, History, Value) :-
    ask(exact, [term(Formula), history(History)], Value).

%!  regress(+Formula, +History, -Regressed) is det.
%   Regressed holds at the start just when History is possible and Formula holds after it.
regress(Formula, History, Regressed) :-
    ask(regress, [term(Formula), history(History)], Regressed).

%!  explain(+Formula, +History) is det.
%   Print the derivation of the belief, action by action.
explain(Formula, History) :-
    ask(explain, [term(Formula), history(History)], Text),
    format("~s~n", [Text]).

%!  posterior(+Expression, +History, -Summary) is det.
%   Summary is a list such as `[mean(M), variance(V), atoms([Value-Mass, ...]), ...]`.
%   For a list of expressions it has marginals(Summaries), mean(List) and covariance(Rows).
posterior(Expression, History, Summary) :-
    (   is_list(Expression)
    ->  Subject = terms(Expression)
    ;   Subject = term(Expression)
    ),
    ask(posterior, [Subject, history(History)], Summary).

%!  bounds(+Formula, +History, -Low, -High) is det.
%   The lowest and highest belief over all the priors that the theory allows.
bounds(Formula, History, Low, High) :-
    ask(bounds, [term(Formula), history(History)], [Low, High]).

%!  log_evidence(+History, -Log) is det.
%   The log of the total weight of History.
log_evidence(History, Log) :-
    ask(log_evidence, [history(History)], Log).

%!  plan(+Program, -Actions) is nondet.
%!  plan(+Program, +History, -Actions) is nondet.
%   Actions is an execution of the Golog Program. Backtracking gives the next.
plan(Program, Actions) :-
    plan(Program, [], Actions).

plan(Program, History, Actions) :-
    ask_each(plans, [term(Program), history(History)], Actions).

%!  chance(+Formula, +Program, -Probability) is det.
%!  chance(+Formula, +Program, +History, -Probability) is det.
%   The probability that Formula holds when Program stops.
chance(Formula, Program, Probability) :-
    chance(Formula, Program, [], Probability).

chance(Formula, Program, History, Probability) :-
    ask(chance, [term(Formula), term(Program), history(History)], Probability).
