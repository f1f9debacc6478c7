:- module(sitcalc,
          [ load_theory/1,              % +Files
            bel/2,                      % +Formula, -Belief
            bel/3,                      % +Formula, +History, -Belief
            bel/4,                      % +Formula, +History, -Belief, +Options
            trace/3,                    % +Formula, +History, -Beliefs
            trace/4,                    % +Formula, +History, -Beliefs, +Options
            trajectory/3,               % +Expressions, +History, -Summary
            trajectory/4,               % +Expressions, +History, -Summary, +Options
            most_likely/3,              % +Expressions, +History, -Path
            exact/3,                    % +Formula, +History, -Value
            regress/3,                  % +Formula, +History, -Regressed
            explain/2,                  % +Formula, +History
            posterior/3,                % +Expression, +History, -Summary
            posterior/4,                % +Expression, +History, -Summary, +Options
            bounds/4,                   % +Formula, +History, -Low, -High
            log_evidence/2,             % +History, -Log
            plan/2,                     % +Program, -Actions
            plan/3,                     % +Program, +History, -Actions
            chance/3,                   % +Formula, +Program, -Probability
            chance/4,                   % +Formula, +Program, +History, -Probability
            policy/3,                   % +Options, -Action, -Bounds
            policy/4,                   % +Options, +History, -Action, -Bounds
            read_log/2,                 % +File, -History
            read_log/3,                 % +File, +Row, -History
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
            op(930, xfy, &)
          ]).
:- use_module('sitcalc/bridge/repl', [use_theory/1, use_binding/2, ask/3, ask/4, ask_each/3]).

/** <module> Degrees of belief in the situation calculus

    ?- load_theory('examples/wall.pl').
    true.

    ?- bel(h =< 5, [fwd(-2), sonar(8)], B).
    B = 0.04514506678360421.

A History is a list of actions, oldest first, or a situation such as `do(C, do([A, B], s0))`. A
formula or a history may also be given as a string. An error is thrown as sitcalc_error(Kind, Text),
where Kind is `theory`, `query`, `undefined`, `limit` or `setup`.

Options are Python's keyword arguments, such as given(Formula), method(linearized), samples(N) and
timeout(Seconds). One that is left unbound tells of the answer: error(E), method(M) or why(Text).

Prolog regresses, and a Python child process does the numerics. The child is the Python named by the
environment variable SITCALC_PYTHON, or else the first one found that has the package `sitcalc`.
*/

%!  load_theory(+Files) is det.
%   Make the theory in one file, or in a list of files joined, the one that is asked about.
%   make/0 reads it again.
%
%       ?- load_theory('examples/wall_discrete.pl'), bel(h = 3, B).
%       B = 0.1.
load_theory(Files) :-
    use_theory(Files).

%!  bind_parameter(+Name, +Value) is det.
%   Set a parameter of the theory, until the next load_theory/1.
%
%       ?- load_theory('examples/fit_sensor.pl'), bind_parameter(bias, 0), bind_parameter(noise, 2),
%          bel(h =< 5, [fwd(-2), sonar(8)], B).
%       B = 0.04514506678360421.
bind_parameter(Name, Value) :-
    use_binding(Name, Value).

%!  read_log(+File, -History) is det.
%!  read_log(+File, +Row, -History) is det.
%   History has the theory's actions in a CSV file. Row lists those of one row, with columns as
%   arguments. Without it, the column `action` and those after it are read.
%
%       ?- load_theory('examples/cart.pl'), read_log('examples/cart_log.csv', [A, B|_]).
%       A = tick(_),
%       B = gps(2.4).
read_log(File, History) :-
    ask(read_log, [file(File)], History).

read_log(File, Row, History) :-
    ask(read_log, [file(File), formula(Row)], History).

%!  bel(+Formula, -Belief) is det.
%!  bel(+Formula, +History, -Belief) is det.
%!  bel(+Formula, +History, -Belief, +Options) is det.
%   Belief is the degree of belief in Formula after History, or at the start.
%
%       ?- load_theory('examples/wall.pl'), bel(h = 0, do([fwd(1), fwd(3)], s0), B).
%       B = 0.2.
%
%       ?- bel(h < 3, [], B, [given(h < 4), method(M)]).
%       B = 0.5,
%       M = quadrature.
%
%       ?- bel(h < 3, [], B, [method(sampling), samples(1000), error(E)]).
%       B = 0...,
%       E = 0.0...
bel(Formula, Belief) :-
    must_be_answer(Belief, "bel(Formula, History, B)"),
    bel(Formula, [], Belief).

bel(Formula, History, Belief) :-
    bel(Formula, History, Belief, []).

bel(Formula, History, Belief, Options) :-
    must_be_answer(Belief, "bel(Formula, History, B, Options)"),
    ask(bel, [formula(Formula), history(History)], Options, Belief).

% With an argument left out, a history or the options would be taken for the answer, and just fail.
must_be_answer(Answer, Form) :-
    (   ( var(Answer) ; number(Answer) )
    ->  true
    ;   format(string(Message), "a variable for the answer is missing. Write ~s.", [Form]),
        throw(sitcalc_error(query, Message))
    ).

%!  trace(+Formula, +History, -Beliefs) is det.
%!  trace(+Formula, +History, -Beliefs, +Options) is det.
%   Beliefs has the belief at the start and after each action. With smooth(true), each is given the
%   whole History.
%
%       ?- load_theory('examples/wall.pl'), trace(h = 0, [fwd(3), fwd(1)], Beliefs).
%       Beliefs = [0.0, 0.1, 0.2].
%
%       ?- load_theory('examples/tiger.pl'),
%          trace(tiger = left, [listen(left)], Bs, [smooth(true)]).
%       Bs = [0.85, 0.85].
trace(Formula, History, Beliefs) :-
    trace(Formula, History, Beliefs, []).

trace(Formula, History, Beliefs, Options) :-
    ask(trace, [formula(Formula), history(History)], Options, Beliefs).

%!  trajectory(+Expressions, +History, -Summary) is det.
%!  trajectory(+Expressions, +History, -Summary, +Options) is det.
%   Summary has mean(Rows), deviation(Rows) and covariance(Matrices), with a row for the start and
%   one after each action. Each is given the whole History, or with smooth(false) its own past.
%
%       ?- load_theory('examples/cart.pl'), trajectory([x, v], [tick(_)], [Mean|_]).
%       Mean = mean([[0.0, 1.0], [1.0, 1.0]]).
trajectory(Expressions, History, Summary) :-
    trajectory(Expressions, History, Summary, []).

trajectory(Expressions, History, Summary, Options) :-
    ask(trajectory, [formulas(Expressions), history(History)], Options, Summary).

%!  most_likely(+Expressions, +History, -Path) is det.
%   Path lists the values of Expressions along the most likely sequence of states.
%
%       ?- load_theory('examples/tiger.pl'), most_likely([tiger, tiger = left], [listen(right)], P).
%       P = [[right, false], [right, false]].
most_likely(Expressions, History, Path) :-
    ask(most_likely, [formulas(Expressions), history(History)], Path).

%!  exact(+Formula, +History, -Value) is det.
%   Value is the belief as a rational, or else as an arithmetic term.
%
%       ?- load_theory('examples/wall_discrete.pl'), exact(h =< 5, [sonar(5)], V).
%       V = 2r3.
exact(Formula, History, Value) :-
    ask(exact, [formula(Formula), history(History)], Value).

%!  regress(+Formula, +History, -Regressed) is det.
%   Regressed holds at the start just when History is possible and Formula holds after it.
%
%       ?- load_theory('examples/wall.pl'), regress(h =< 5, [fwd(-2)], R).
%       R = (h=<3).
regress(Formula, History, Regressed) :-
    ask(regress, [formula(Formula), history(History)], Regressed).

%!  explain(+Formula, +History) is det.
%   Print the derivation of the belief, action by action.
%
%       ?- load_theory('examples/wall.pl'), explain(h =< 5, [fwd(-2)]).
%       ...h =< 3...
explain(Formula, History) :-
    ask(explain, [formula(Formula), history(History)], Text),
    format("~s~n", [Text]).

%!  posterior(+Expression, +History, -Summary) is det.
%!  posterior(+Expression, +History, -Summary, +Options) is det.
%   Summary is a list such as `[mean(M), variance(V), atoms([Value-Mass, ...]), ...]`.
%   For a list of expressions it has marginals(Summaries), mean(List) and covariance(Rows).
%
%       ?- load_theory('examples/wall.pl'), posterior(h, [fwd(4)], S).
%       S = [expression(h), method(quadrature), ...mean(3.2...), ..., atoms([0-0.2...])].
posterior(Expression, History, Summary) :-
    posterior(Expression, History, Summary, []).

posterior(Expression, History, Summary, Options) :-
    ask(posterior, [formulas(Expression), history(History)], Options, Summary).

%!  bounds(+Formula, +History, -Low, -High) is det.
%   The lowest and highest belief over all the priors that the theory allows.
%
%       ?- load_theory('examples/unsure.pl'), bounds(h =< 2, [fwd(2)], Low, High).
%       Low = 0.5,
%       High = 0.9.
bounds(Formula, History, Low, High) :-
    ask(bounds, [formula(Formula), history(History)], [Low, High]).

%!  log_evidence(+History, -Log) is det.
%   The log of the total weight of History.
%
%       ?- load_theory('examples/wall_discrete.pl'), log_evidence([sonar(5)], Log).
%       Log = -2.302585092994046.
log_evidence(History, Log) :-
    ask(log_evidence, [history(History)], Log).

%!  plan(+Program, -Actions) is nondet.
%!  plan(+Program, +History, -Actions) is nondet.
%   Actions is an execution of the Golog Program. Backtracking gives the next.
%
%       ?- load_theory('examples/wall.pl'), once(plan(star(fwd(6)) : ?(h = 0), Actions)).
%       Actions = [fwd(6), fwd(6)].
plan(Program, Actions) :-
    plan(Program, [], Actions).

plan(Program, History, Actions) :-
    ask_each(plans, [term(Program), history(History)], Actions).

%!  chance(+Formula, +Program, -Probability) is det.
%!  chance(+Formula, +Program, +History, -Probability) is det.
%   The probability that Formula holds when Program stops.
%
%       ?- load_theory('examples/wall_discrete.pl'), chance(h = 0, fwd(4), P).
%       P = 0.3.
chance(Formula, Program, Probability) :-
    must_be_answer(Probability, "chance(Formula, Program, History, P)"),
    chance(Formula, Program, [], Probability).

chance(Formula, Program, History, Probability) :-
    ask(chance, [formula(Formula), term(Program), history(History)], Probability).

%!  policy(+Options, -Action, -Bounds) is det.
%!  policy(+Options, +History, -Action, -Bounds) is det.
%   Action is the best one after History, or `stop`, and the best value is within Bounds, Low-High.
%   Options are horizon(N), discount(D), goal(Formula), program(P), actions(List), gap(G) and
%   seconds(S).
%
%       ?- load_theory('examples/tiger.pl'), policy([horizon(1)], Action, Low-_).
%       Action = listen(_),
%       Low = -1.0.
%
%       ?- policy([horizon(1)], [listen(left), listen(left)], Action, _).
%       Action = open(right).
%
%       ?- load_theory('examples/drawers.pl'), policy([program(fetch), horizon(5)], Action, _).
%       Action = peek(1, _).
policy(Options, Action, Bounds) :-
    policy(Options, [], Action, Bounds).

policy(Options, History, Action, Low-High) :-
    ask(policy, [history(History)], Options, [Action, Low, High]).
