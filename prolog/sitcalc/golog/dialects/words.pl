:- module(sitcalc_dialect_words, []).
:- use_module(library(apply), [maplist/2]).
:- use_module('../../theory/theory', [declared_name/4]).

/** <module> The words for what can go wrong in a dialect or a program
*/

:- multifile sitcalc_messages:message/3.

sitcalc_messages:message(Problem, Format, Arguments) :-
    words(Problem, Format, Arguments).

words(kplanner, "this is KPLANNER's language, whose effects are sets of possible values. \c
      The dialects that can be read are Reiter's, IndiGolog's, stGolog's and DT-Golog's.", []).
words(open_world, "a definition with `<=>` is for the open-world theorem prover, which is not \c
      supported. Give each unknown fluent a `prior`, or none and ask for `bounds`.", []).
words(timed_poss, "poss/3 is for concurrent actions with times, which are not supported. \c
      Give the precondition of each action with poss/2.", []).
words(looks_back, "this takes a situation apart in a way that is not supported. \c
      Write do(A, S) in the head of the clause, or S = do(A, Before) in its body.", []).
words(reads_terminal, "this reads from the terminal, which a query cannot wait for", []).
words(ssa_for_relation(F), "`~w` has a successor state axiom over do(A, S), which an `ssa` cannot \c
      change. Add a clause in that style, or use a new fluent.", [F]).
words(unlisted_prior(F), "the instances of `~w` that this gives a start to cannot be listed. \c
      Name them in a body, as in `prior(on(N), ...) :- between(1, 6, N).`", [F]).
words(unlisted_start(F), "a `prior` cannot override `~w`, whose initial facts cannot be listed",
      [F]).
words(unlisted_reads(F), "this condition may look at any instance of `~w`, and those cannot be \c
      listed. Declare them with a body that gives each.", [F]).
words(not_single(F), "`~w` is used as a value, but does not hold for exactly one", [F]).
words(open_choice(Action), "the outcomes of `~w` that choice/2 gives must have no variables",
      [Action]).
words(no_chances(Action), "`~w` has several outcomes, but there is no prob0 for them", [Action]).
words(lost_situation, "this process does not have the situation that is asked about. \c
      Load the theory again after a fork.", []).
words(passed_over(Goal), "the directive `~w` is not run", [Goal]).
words(not_found(File), "`~w` is not there, and is taken to be an interpreter", [File]).
words(is_run(What), "~w cannot be regressed by unfolding, so it is run as Prolog in each world",
      [What]).
words(not_program(Written, Theory), "`~w` is neither an action nor a procedure. \c
      Did you mean `~w`?", [Written, Meant]) :-
    callable(Written),
    functor(Written, Name, _),
    (   declared_name(Theory, action, Name, Arity),
        functor(Meant, Name, Arity)
    ;   declared_name(Theory, predicate, proc, 2),
        clause(Theory:proc(Head, _), _),
        callable(Head),
        functor(Head, Name, Arity),
        functor(Meant, Name, Arity)
    ).
words(not_program(Name, _), "`~w` is neither an action nor a procedure", [Name]).
words(open_action(Action), "nothing gives a value to the variables of `~w`. \c
      Bind them with a test, or with pi(X, Domain, Program).", [Action]).
words(open_test(Test), "the values of the variables in the test `~w` cannot be listed. \c
      Use pi(X, Domain, Program).", [Test]).
words(outcome_used(Action), Format, Arguments) :-
    outcome_words("the program", Action, Format, Arguments).
words(outcome_used(Action, Procedure), Format, Arguments) :-
    format(string(Who), "the procedure ~q", [Procedure]),
    outcome_words(Who, Action, Format, Arguments).
words(uncertain(Test), "the program needs `~w`, which is not known for certain here. \c
      Test a belief, as in bel(Formula) > 0.9, or ask `policy` for a plan that branches.", [Test]).
words(rough_belief(Test), "the belief in `~w` is too rough an estimate to decide the test", [Test]).
words(unread_axiom(Axiom, effects), "`~w` is an axiom that is not supported, so nothing can be \c
      said of a fluent after an action that it speaks of", [Axiom]).
words(unread_axiom(Axiom, programs), "`~w` is an axiom that is not supported. It lets things \c
      happen beside a program, so programs cannot be run. Histories work.", [Axiom]).
words(unsupported_construct(Construct, Reason), "the construct `~w` is not supported: ~w",
      [Construct, Words]) :-
    reason(Reason, Words).
words(blocks(Name), "`~w` is not defined in IndiGolog, so the program is blocked there. \c
      The empty program is `[]`.", [Name]).
words(no_script(Predicate), "`~w` is not run in a simulation, since it needs a terminal or a \c
      device, or the theory has native clauses", [Predicate]).
words(needs_one_world(Condition), "`~w` is supported only in a theory that is wholly IndiGolog's. \c
      Test a belief, as in bel(Formula) = 1.", [Condition]).
words(nothing_to_sense(Action, F), "`~w` senses `~w`, which has no value in the simulated world. \c
      Give it an `initially` or a `prior`.", [Action, F]).
words(no_step, "the program neither takes a step nor ends. Is there a recursion without end?", []).

outcome_words(Who, Action, "~w goes on to use a variable that nature chooses in `~w`, but a \c
              variable does not keep an outcome. Keep it in a fluent, as in `ssa(saw, ~w, Z)`, \c
              and test that.", [Who, Action, Text]) :-
    copy_term(Action, Named, _),
    term_variables(Named, ['$VAR'('Z')|Others]),
    maplist(=('$VAR'('_')), Others),
    format(string(Text), "~W", [Named, [quoted(true), numbervars(true), spacing(next_argument)]]).

reason(random, "it chooses at random. Use `ndet`, `conc` or `pi`.").
reason(branches, "it makes a plan that branches. Ask `policy` for one.").
reason(environment, "it waits for the environment, or for a clock").
reason(control, "it steers the interpreter itself").
