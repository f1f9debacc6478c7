:- module(sitcalc_dialect_words, [dialect_words/0]).

/** <module> The words for what can go wrong in a dialect or a program
*/

%!  dialect_words is det.
%   Calling this loads the messages.
dialect_words.

:- multifile sitcalc_messages:message/3.

sitcalc_messages:message(Problem, Format, Arguments) :-
    words(Problem, Format, Arguments).

words(kplanner, "this is KPLANNER's language, whose effects are sets of possible values. \c
      The dialects that can be read are Reiter's, IndiGolog's and stGolog's.", []).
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
words(not_program(Name, _), "`~w` is neither an action nor a procedure", [Name]).
words(open_action(Action), "nothing gives a value to the variables of `~w`. \c
      Bind them with a test, or with pi(X, Domain, Program).", [Action]).
words(open_test(Test), "the values of the variables in the test `~w` cannot be listed. \c
      Use pi(X, Domain, Program).", [Test]).
words(uncertain(Test), "the program needs `~w`, which is not known for certain here. \c
      Test a belief, as in bel(Formula) > 0.9.", [Test]).
words(no_step, "the program neither takes a step nor ends. Is there a recursion without end?", []).
