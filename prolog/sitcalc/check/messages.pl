:- module(sitcalc_messages,
          [ problem_text/2,             % +Problem, -Text
            is_limit/1                  % +Problem
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/syntax', [spelt/2]).
:- use_module('../theory/theory', [declares/3, declared_name/4]).
:- use_module('../language/distributions', [distribution/2]).
:- use_module(hints, [is_imported/2, compound_symbol/2]).

/** <module> The words for each problem

Hook: add clauses to message(+Problem, -Format, -Arguments). Each argument is shown in the theory
language, unless it is a string.
*/

:- multifile message/3.

%!  problem_text(+Problem, -Text) is det.
problem_text(Problem, Text) :-
    once(message(Problem, Format, Arguments)),
    maplist(shown, Arguments, Shown),
    format(string(Text), Format, Shown).

%!  is_limit(+Problem) is semidet.
is_limit(out_of_stack).
is_limit(no_step).
is_limit(too_many(_)).

% Reading
message(syntax(Kind, _), "syntax error: ~w", [Words]) :-
    syntax_words(Kind, Words).
message(unreadable(Text, _, _), "there is nothing to read: the text is empty", []) :-
    normalize_space(string(""), Text).
message(unreadable(Text, Kind, Context), Format, Arguments) :-
    (   Kind == end_of_clause
    ->  Words = "the text ends too soon"
    ;   syntax_words(Kind, Words)
    ),
    (   foreign_spelling(Written, Advice),
        sub_string(Text, _, _, _, Written)
    ->  true
    ;   Advice = ""
    ),
    (   sub_string(Text, _, _, _, "'$slot'(")
    ->  Format = "this cannot be read. Write it as `name(Argument, ...)`, with no space before \c
                  the bracket, and with a comma or a new line between actions.",
        Arguments = []
    ;   shortened(Text, Short),
        position_words(Text, Context, Position),
        Format = "cannot read `~w`: ~w~w~w",
        Arguments = [Short, Words, Position, Advice]
    ).
message(stop_without_space, "a full stop must be followed by a space or a new line", []).
message(reserved(Name), "the name ~w is reserved", [Name]).
message(not_clause(Term), "`~w` cannot be the head of a clause. Is a full stop missing?", [Term]).
message(pddl, "this is PDDL, which sitcalc does not read. A theory is Prolog: write each \c
        predicate as a `fluent`, each precondition as a `poss`, and each effect as an `ssa`.", []).
message(directive_failed(Goal), "the directive `~w` failed", [Goal]).
message(not_axiom(Written, Meant), "~w is no part of the language, and nothing calls it. \c
        Did you mean ~w?", [Written, Meant]).

% Running bodies
message(halt, "a theory may not call halt", []).
message(abort, "a theory may not call abort", []).
message(thrown(Ball), "the theory threw `~w`", [Ball]).
message(out_of_stack, "Prolog ran out of stack. Is there a recursion without end?", []).
message(prolog(error(existence_error(procedure, _:Predicate), _)), Format, Arguments) :-
    message(no_predicate(Predicate, _), Format, Arguments).
message(prolog(error(type_error(evaluable, Name/0), _)), Format, Arguments) :-
    message(wrong_kind(number, Name, value(Name), _), Format, Arguments).
message(prolog(error(Formal, _)), "~w", [Text]) :-
    message_to_string(error(Formal, _), Text).
message(no_predicate(Name/2, _), "a body is plain Prolog, which has no `~w`. Write ~w.",
        [Operator, Prolog]) :-
    memberchk(Name-Prolog,
              [ (<=)-"`=<`", in-"member/2 or between/3", and-"a comma", or-"`;`",
                (&)-"a comma", implies-"`(If -> Then ; true)`"
              ]),
    atom_string(Name, Operator).
message(chain_in_body, "a body is plain Prolog, which has no chains. Write `A < B, B < C`.", []).
message(situation_argument(Name), "the fluent `~w` is given a situation, but formulas leave that \c
        out. Write the condition in the head, as `poss(Action, Formula)`.", [Name]).
message(unsteady(Function), "`~w` is not a constant", [Function]).
message(no_predicate(Predicate, _), "the predicate ~w is called but not defined", [Predicate]).
message(body_reads([define(Head)]), "a body is plain Prolog, and does not see the `define` of \c
        `~w`. Move the test into the expression, as `if(Condition, Then, Else)`.", [Head]).
message(body_reads(Leaves), Format, [What]) :-
    (   member(Leaf, Leaves),
        Leaf \= slot(_)
    ->  unknown_words(Leaf, What)
    ;   What = "a value that is not known"
    ),
    Format = "the body of this clause tests ~w, but a body sees only known values. \c
              Move the test into the expression, as `if(Condition, Then, Else)`.".
message(takes_apart(Pattern), "the head takes an unknown value apart with `~w`. \c
        Name whole values, or draw it from a `categorical`.", [Pattern]).
message(not_constant(Head), "the body of the `define` for `~w` tests a value that is not known. \c
        Move the test into the expression, as `if(Condition, Then, Else)`.", [Head]).

% Expressions
message(undefined, "the formula is `undefined` here", []).
message(not_expression(Term), "`~w` is not an expression", [Term]).
message(unbound(Variable), "the variable ~w has no value here. A name that starts with a capital \c
        is a variable; quote it to make a symbol.", [Variable]).
message(unknown_name(=>, _, _), "`=>` is no part of the language. Write `>=` or `implies`.", []).
message(unknown_symbol(Name, Theory, _), Format, Arguments) :-
    message(unknown_name(Name, Theory, _), Format, Arguments).
message(unknown_name(Name, Theory, _), Format, Arguments) :-
    is_imported(Theory, Name/Arity),
    message(unknown_function(Name/Arity, Theory), Format, Arguments).
message(unknown_name(Name, _, _), "neither the theory nor the history mentions `~w`", [Name]).
message(unknown_function((=>)/2, _), Format, []) :- message(unknown_name(=>, _, _), Format, []).
message(unknown_function(Predicate, Theory), "~w belongs to a module, and formulas use only the \c
        theory's own predicates. Read its file with `:- include(File)`, or call it from a \c
        predicate of the theory.", [Predicate]) :-
    is_imported(Theory, Predicate).
message(unknown_function((->)/2, _), "`->` needs an else branch. For an implication, write \c
        `implies`.", []).
message(unknown_function('[|]'/2, _), "a list stands where a single value is needed", []).
message(unknown_function(Name/Arity, _), "~w is not a known function, distribution, fluent or \c
        table", [Name/Arity]).
message(unknown_distribution(Name/Arity), "~w is not a known distribution", [Name/Arity]).
message(wrong_arity(Name, Given, Wanted), "`~w` takes ~w, not ~w", [Name, Count, Given]) :-
    arguments(Wanted, Count).
message(outside_unit_range(Name), "~w({}) needs a number from -1 to 1", [Name]).
message(not_vector(Term), "`multivariate_normal` needs a list of means and a list of rows, but \c
        has `~w` in the place of a list", [Term]).
message(not_square(N), "with ~w means, `multivariate_normal` needs a covariance of ~w rows of ~w",
        [N, N, N]).
message(not_covariance, "the covariance of a `multivariate_normal` must be symmetric and positive \c
        semidefinite", []).
message(not_multivariate(Dist), "`~w` stands beside a `multivariate_normal`, but draws no list",
        [Dist]).
message(not_list_of(Count), "this `multivariate_normal` draws a list of ~w numbers, and the \c
        action has something else in its place", [Count]).
message(wrong_kind(_, _, apply(multivariate_normal, _), _), "`multivariate_normal` draws a list, \c
        so it can only be a `reading` or `noise`. For correlated fluents, let the prior of one \c
        mention another, as in `prior(y, normal(0.8 * x, 0.6))`.", []).
message(wrong_kind(_, Written, apply(Name, _), _), "the distribution `~w` stands where a value is \c
        needed. One may only be a prior, an effect, a reading or noise, or be in `pdf` or `cdf`.",
        [Written]) :-
    distribution(Name, _).
message(wrong_kind(_, _, Term, scope(Theory, _, _)), Format, Arguments) :-
    compound_symbol(Term, Function),
    message(unknown_function(Function, Theory), Format, Arguments).
message(wrong_kind(number, _, value(inf), _), "`inf` is a number only as a bound of `truncated`",
        []).
message(wrong_kind(number, _, value(Symbol), _), "the symbol `~w` is used as a number", [Symbol]) :-
    \+ memberchk(Symbol, [true, false]).
message(wrong_kind(number, Written, _, _), "the formula `~w` is used as a number. \c
        To count it, write `if(~w, 1, 0)`.", [Written, Written]).
message(wrong_kind(formula, Written, _, _), "`~w` is used as a formula, but is neither true nor \c
        false", [Written]).
message(equation_as_value(Head), "`=` compares, so this makes `~w` true or false. Give just its \c
        value: `~w`.", [F, Head]) :-
    arg(1, Head, F).
message(symbolic_fluent(F), "`~w` is used as a number, but its values are symbols", [F]).
message(only_in(query, Name), "`~w` can only be used in a query", [Name]).
message(only_in(constraint, Name), "`~w` can only be used in a `constraint`", [Name]).
message(not_weighted(Term), "expected a list such as `[0.7::a, 0.3::b]`, but found `~w`", [Term]).
message(not_domain(Term, _), "`~w` is not a Domain: a list, `between(Low, High)`, `bool`, \c
        `integer`, `real` or the name of a one-argument predicate", [Term]).
message(not_finite(between(Low, High)), "the ends of the Domain `~w` are not known here. For a \c
        fluent, write `integer`, and limit it with a `prior` or a `weight`.", [between(Low, High)]).
message(not_finite(Domain), "the members of the Domain `~w` cannot be listed", [Domain]).
message(bad_range(Domain), "`~w` needs two integers, the lower one first", [Domain]).
message(empty_domain(Domain), "the Domain `~w` has no members", [Domain]).
message(too_many(Domain), "`~w` has more than the limit of 1,000,000 members", [Domain]).
message(not_variable('$term'(_)), "a quantifier or sum needs a variable of its own, which the head \c
        does not use", []).
message(not_variable(Term), "a quantifier or sum needs a variable of its own, not `~w`", [Term]).
message(needs_domain(Name), "`~w` needs a Domain, as in `~w(X, Domain, ...)`", [Name, Name]).
message(no_equation(X), "no equation fixes ~w. Give it a Domain, as in `exists(~w, Domain, F)`, or \c
        give one to the fluent that it is a part of.", [Words, Name]) :-
    (   get_attr(X, sitcalc_symbols, _)
    ->  Words-Name = X-X
    ;   Words-Name = "the variable of an `exists`"-"X"
    ).
message(not_fluent(F, _), "`~w` is not a fluent", [F]).
message(no_such_fluent(F), "`~w` is not a fluent", [F]).
message(unlisted(F), "the fluents that `~w` may stand for cannot be listed. Declare them from a \c
        list, or give the fluents in its arguments a finite Domain.", [F]).
message(no_entry(Head), "no `define` gives a value to `~w`", [Head]).
message(endless(poss/1), "this precondition depends on itself, through `poss`", []).
message(endless(Name), "the `define` of ~w recurses without end. Only known arguments can stop a \c
        recursion.", [Name]).
message(endless_generator, "a `weight`, `constraint` or `parameter` has instances without end", []).

% Axioms
message(subject_not_fluent(Axiom, F, _), "~w ~w `~w`, which is not a fluent", [Axiom, Verb, F]) :-
    (   Axiom = ssa/_
    ->  Verb = "changes"
    ;   Verb = "is about"
    ).
message(undeclared_action(Action, Theory), "`~w` is not an action: `~w` takes ~w",
        [Action, Name, Count]) :-
    callable(Action),
    \+ declares(Theory, action, Action),
    functor(Action, Name, _),
    declared_name(Theory, action, Name, Arity),
    arguments(Arity, Count).
message(undeclared_action(Action, _), "`~w` is not an action of the theory", [Action]).
message(fluent_argument(Argument), "the argument `~w` mentions a fluent, but the arguments of an \c
        action are constants", [Argument]).
message(unread, "it matches no `reading` clause of its name, nor any other axiom, so what it \c
        reports would be lost", []).
message(not_outcome, "`_` can only stand for a `noise` or `reading` argument", []).
message(not_argument(Term), "`~w` must be a variable that stands for an argument of the action",
        [Term]).
message(partly_hidden(Term), "`~w` is drawn as a whole, so it is either known or `_`", [Term]).
message(no_distribution(Action), "no `noise` or `reading` of ~w applies in this world", [Action]).
message(outcome_cycle, "the distributions of this action's arguments depend on each other", []).
message(seen_and_hidden, "one argument has both a `noise` and a `reading`. Keep the `reading` if \c
        the agent sees it, and else the `noise`.", []).
message(bad_parameters(Dist, Demand), "`~w` needs ~w", [Dist, Demand]).
message(outside_domain(Source, F, Domain, _), "`~w` puts `~w` outside its Domain `~w`",
        [Source, F, Domain]).
message(poss_needs_outcome(Action), "`poss(~w)` depends on an argument that is left out", [Action]).
message(disagree(fluent, F, First, Second), "`~w` is given two different Domains: ~w and ~w",
        [F, One, Other]) :-
    line_words(First, Second, One),
    line_words(Second, First, Other).
message(disagree(Name, Subject, Place, Place), "~w gives two different answers for `~w` at ~w",
        [Name, Subject, Line]) :-
    line_words(Place, Place, Line).
message(disagree(_, Subject, First, Second), "two axioms disagree about `~w`: ~w and ~w",
        [Subject, One, Other]) :-
    line_words(First, Second, One),
    line_words(Second, First, Other).
message(prior_cycle(Fluents), "the priors form a cycle: ~w", [Chain]) :-
    maplist(shown, Fluents, Names),
    atomic_list_concat(Names, ' needs ', Joined),
    atom_string(Joined, Chain).
message(bad_constraint, "`bel` can only be compared with a number, by `>=`, `=<` or `=`", []).
message(bad_name(action, Term), "`~w` cannot be the name of an action", [Term]).
message(bad_name(Kind, Term), "`~w` cannot be the name of a ~w", [Term, Kind]).
message(several_names(Kind), "each ~w needs a clause of its own, or a body such as \c
        `~w(X) :- member(X, [a, b])`", [Kind, Kind]).
message(bad_sign(Sign), "a parameter can be declared `positive`, but not `~w`", [Sign]).
message(two_meanings(Name, Kind, Other), "~w is both a ~w and a ~w", [Name, Kind, Other]).
message(after_what(K, Count), "`after` needs a whole number from 0 to ~w, not `~w`", [Count, K]).
message(in_action(Index, Count, Text, Problem), "action ~w of ~w, ~w: ~w",
        [Index, Count, Text, Cause]) :-
    problem_text(Problem, Cause).

% Warnings
message(poss_names_outcome(Outcome), "this `poss` names the outcome `~w`, which makes the other \c
        outcomes impossible, so doing the action is evidence of it. Write `_` there, or add a \c
        `poss` for the others.", [Outcome]).
message(never_equal(F, Value, Domain, _), "`~w` is compared with `~w`, which is not in its Domain \c
        `~w`", [F, Value, Domain]).
message(arithmetic_pattern(Pattern), "the pattern `~w` never matches numbers, since `2-3` is the \c
        number -1. Write a pair as `cell(2, 3)`.", [Pattern]).
message(foreign_axiom(Predicate, Ours), "~w looks like an axiom, but nothing reads it. \c
        Did you mean to write ~w?", [Predicate, Ours]).
message(never_drawn(Outcome, _), "the outcome `~w` is never drawn", [Outcome]).
message(fluent_as_fact(Name), "~w is a fluent, so formulas ignore this clause. \c
        To give it a first value, use `initially`.", [Name]).

syntax_words(end_of_file, "the text ends too soon. Is a full stop missing?") :- !.
syntax_words(operator_balance, "an operand is missing") :- !.
syntax_words(end_of_file_in_quasi_quotation, "`||` is not an operator") :- !.
syntax_words(cannot_start_term, "a term or a bracket is missing or out of place") :- !.
syntax_words(Kind, Words) :-
    Kind =.. [Name|_],
    atomic_list_concat(Parts, '_', Name),
    atomic_list_concat(Parts, ' ', Spaced),
    atom_string(Spaced, Words).

foreign_spelling("&&", ". For a conjunction, write `and`.").
foreign_spelling("||", ". For a disjunction, write `or`.").
foreign_spelling(Word, ". Write `and`, `or` and `not` in small letters.") :-
    member(Word, [" AND ", " OR ", "NOT "]).

position_words(Text, Context, Words) :-
    (   subsumes_term(stream(_, _, _, _), Context),
        arg(4, Context, Offset),
        sub_string(Text, Offset, _, 0, Rest),
        split_string(Rest, "", " ", [Trimmed]),
        Offset > 0,
        Trimmed \== ""
    ->  shortened(Trimmed, Short),
        format(string(Words), " near `~w`", [Short])
    ;   Words = ""
    ).

unknown_words(hidden(_, _), "a hidden argument").
unknown_words(fluent(F), Words) :- shown(F, Name), format(string(Words), "the fluent `~w`", [Name]).
unknown_words(parameter(P), Words) :- format(string(Words), "the parameter `~w`", [P]).

arguments(1, "1 argument") :- !.
arguments(Count, Words) :- format(string(Words), "~d arguments", [Count]).

line_words(line(Path, Line), Other, Words) :-
    (   Other = line(Path, _)
    ->  format(string(Words), "line ~d", [Line])
    ;   format(string(Words), "line ~d of ~w", [Line, Path])
    ).

shown(Text, Text) :- string(Text), !.
shown(Term, Short) :-
    as_source(Term, Source),
    spelt(Source, Spelt),
    format(string(Text), "~W",
           [ Spelt,
             [ quoted(true), numbervars(true), module(sitcalc_operators), spacing(next_argument),
               max_depth(12)
             ]
           ]),
    shortened(Text, Short).

shortened(Text, Short) :-
    (   sub_string(Text, 0, 77, Rest, Start),
        Rest > 3
    ->  string_concat(Start, "...", Short)
    ;   Short = Text
    ).

as_source(Variable, '$VAR'(Name)) :-
    var(Variable),
    !,
    (   get_attr(Variable, sitcalc_symbols, Name)
    ->  true
    ;   Name = '_'
    ).
as_source('$slot'(_), '$VAR'('_')) :- !.
as_source('$term'(Term), Source) :- !, internal_source(Term, Source).
as_source(Term, Source) :-
    Term =.. [Name|Arguments],
    maplist(as_source, Arguments, Sources),
    Source =.. [Name|Sources].

internal_source(item(_, Term), Source) :- !, internal_source(Term, Source).
internal_source(Term, Name) :- memberchk(Term, [value(Name), fluent(Name), parameter(Name)]), !.
internal_source(apply(Operator, Terms), Source) :-
    atom(Operator),
    !,
    maplist(internal_source, Terms, Sources),
    Source =.. [Operator|Sources].
internal_source(_, '$VAR'('_')).
