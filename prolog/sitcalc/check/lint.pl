:- module(sitcalc_lint,
          [ lint_check/2,               % +Clause, -Check
            lint/4,                     % +Check, +Theory, +Clauses, +Clause
            other_term/3                % +Theory, +Clause, -Term
          ]).
:- use_module(library(apply), [maplist/2, maplist/3]).
:- use_module(library(lists), [member/2]).
:- use_module('../theory/memo', [memoized/3]).
:- use_module('../theory/names', [name_in/2, is_written/2]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [quantifier/2]).
:- use_module('../theory/theory',
              [axiom_head/1, stored_head/1, axiom/4, declares/3, declared_name/4]).
:- use_module('../language/distributions', [distribution/2]).
:- use_module('../language/domains', [possible_values/3]).
:- use_module('../language/expand', [expand/4]).
:- use_module('../language/fluents', [fluent_declaration/4, fluent_instances/3]).
:- use_module('../language/functions', [function/3]).
:- use_module('../language/match', [subterm/3]).
:- use_module('../language/symbols', [name_variables/1]).
:- use_module('../language/terms', [leaves/2]).
:- use_module('../regress/actions', [action_form/3, with_constants/3, declared/3]).
:- use_module('../regress/initial', [start/3, fluent_domain/4]).
:- use_module('../regress/outcomes', [drawn_part/2]).
:- autoload(bodies, [body_problem/4]).

/** <module> What can be told from one clause

An expression is checked by expanding it just as a query would, with `unknown` for each variable
that the head or the body will bind. So the checker has no second copy of the language to keep up.
*/

% The expression of an axiom, its kind, and the part of the head that binds variables.
expression(initially(F, E), E, value, F).
expression(prior(F, E), E, dist, F).
expression(weight(E), E, number, []).
expression(poss(A, E), E, formula, A).
expression(ssa(F, A, E), E, dist, F-A).
expression(likelihood(A, E), E, number, A).
expression(reading(A, _, E), E, outcome, A).
expression(noise(A, _, E), E, outcome, A).
expression(define(Head, E), E, outcome, Head).
expression(constraint(E), E, formula, []).
expression(reward(A, E), E, number, A).

about(initially(F, _), fluent(F)).
about(prior(F, _), fluent(F)).
about(ssa(F, _, _), fluent(F)).
about(ssa(_, A, _), action(A)).
about(poss(A, _), action(A)).
about(likelihood(A, _), action(A)).
about(reading(A, _, _), action(A)).
about(noise(A, _, _), action(A)).
about(reward(A, _), rewarded(A)).
about(reading(A, Z, _), drawn(A, Z)).
about(noise(A, Y, _), drawn(A, Y)).
about(fluent(F), name(fluent, F)).
about(fluent(F, _), name(fluent, F)).
about(fluent(_, Domain), domain(Domain)).
about(action(A), name(action, A)).
about(define(Head, _), name(define, Head)).
about(parameter(Name), name(parameter, Name)).
about(parameter(Name, _), name(parameter, Name)).
about(parameter(_, Sign), sign(Sign)).
about(ssa(_, A, _), outcome(A)).
about(poss(A, _), outcome(A)).
about(ssa(F, _, E), new_value(F, E)).

%!  lint_check(+Clause, -Check) is nondet.
%   The checks that apply to Clause. Each can find one problem.
lint_check(clause(Head, _, _, _), Check) :- about(Head, Check).
lint_check(clause(Head, _, _, _), expression) :- expression(Head, _, _, _).
lint_check(clause(Head, _, _, _), predicate) :- \+ axiom_head(Head).
lint_check(clause(_, Body, _, _), body) :- Body \== true.

%!  lint(+Check, +Theory, +Clauses, +Clause) is semidet.
%   Refuses with a problem, or with warning(Problem), if Check finds one.
lint(fluent(F), Theory, _, clause(Head, _, _, _)) :-
    nonvar(F),
    (   ground(F)
    ->  \+ fluent_declaration(Theory, F, _, _)
    ;   \+ ( declares(Theory, fluent, F), axiom(Theory, fluent(F, _), _, _) )
    ),
    functor(Head, Name, Arity),
    refuse(subject_not_fluent(Name/Arity, F, Theory)).
lint(action(Written), Theory, _, _) :-
    nonvar(Written),
    (   ground(Written)
    ->  action_form(Theory, Written, A),
        declared(Theory, A, _)
    ;   with_constants(Theory, Written, A),
        \+ ( declares(Theory, action, A), axiom(Theory, action(A), _, _) ),
        refuse(undeclared_action(Written, Theory))
    ).
lint(action(Written), Theory, _, clause(_, _, _, Names)) :-
    subterm(Written, [_|_], Pattern),
    compound(Pattern),
    Pattern =.. [Operator, A, B],
    memberchk(Operator, [+, -, *, /]),
    \+ ground(Pattern),
    \+ callable(A),
    \+ callable(B),
    \+ declared_name(Theory, option, extended, 0),
    name_variables(Names),
    refuse(warning(arithmetic_pattern(Pattern))).
lint(rewarded(A), Theory, Clauses, Clause) :-
    is_for_policies(Theory),
    (   ( rewards_an_action(Theory) ; is_near_action(Theory, A) )
    ->  lint(action(A), Theory, Clauses, Clause)
    ;   refuse(warning(undeclared_action(A, Theory)))
    ).
lint(drawn(A, Y), _, _, clause(_, Body, _, Names)) :-
    drawn_part(Y, Part),
    \+ ( var(Part), subterm(A-Body, _, Argument), Argument == Part ),
    name_variables(Names),
    refuse(not_argument(Part)).
lint(name(Kind, Name), Theory, _, clause(_, Body, _, _)) :-
    (   var(Name)
    ->  Body == true,
        refuse(bad_name(Kind, Name))
    ;   memberchk(Name, [[_|_], (_, _)]),
        Kind \== define
    ->  refuse(several_names(Kind))
    ;   (   Kind == parameter, \+ atom(Name)
        ;   \+ callable(Name)
        ;   Kind \== action, memberchk(Name, [true, false])
        ;   Kind == fluent, functor(Name, Operator, Arity), is_logical(Operator, Arity)
        )
    ->  refuse(bad_name(Kind, Name))
    ;   memberchk(Kind, [define, parameter]),
        member(Other, [fluent, define]),
        Other \== Kind,
        declares(Theory, Other, Name),
        refuse(two_meanings(Name, Other, Kind))
    ).
lint(sign(Sign), _, _, _) :-
    nonvar(Sign),
    \+ memberchk(Sign, [positive, real]),
    refuse(bad_sign(Sign)).
lint(domain(Domain), Theory, _, clause(_, _, Place, _)) :-
    ground(Domain),
    fluent_domain(Theory, Domain, Place, _).
lint(outcome(A), Theory, Clauses, clause(Head, _, _, _)) :-
    named_outcome(Theory, Clauses, A, Path, Outcome, Values),
    (   is_list(Values),
        \+ memberchk(Outcome, Values)
    ->  refuse(warning(never_drawn(Outcome, Values)))
    ;   Head = poss(_, _),
        \+ all_possible(Theory, A, Path, Values),
        refuse(warning(poss_names_outcome(Outcome)))
    ).
lint(new_value(F, Expression), Theory, _, clause(ssa(_, A, _), _, _, Names)) :-
    subsumes_term(_ = _, Expression),
    Expression = (Same = Value),
    Same == F,
    \+ \+ is_never_truth(Theory, F, Value),
    name_variables(Names),
    refuse(equation_as_value(ssa(F, A, Value))).
lint(expression, Theory, Clauses, Clause) :-
    Clause = clause(Head, _, _, _),
    ( Head = reward(_, _) -> is_for_policies(Theory), rewards_an_action(Theory) ; true ),
    checked_term(Theory, Clause, Term),
    forall(unknown_distribution(Theory, Clauses, Head, Term, Problem), refuse(Problem)),
    forall(( number_operand(Term, fluent(F)), is_symbolic(Theory, Clauses, F) ),
           refuse(symbolic_fluent(F))).
lint(predicate, Theory, _, clause(Head, _, _, _)) :-
    functor(Head, Name, Arity),
    (   declares(Theory, fluent, Head)
    ->  refuse(warning(fluent_as_fact(Name/Arity)))
    ;   memoized(meant(Theory, Name/Arity), meant_axiom(Theory, Name/Arity), [Meant]),
        (   memberchk(Name, [fluent, action, define, parameter])
        ;   subterm(Head, [_|_], Part),
            callable(Part),
            ( declares(Theory, fluent, Part) ; declares(Theory, action, Part) )
        ),
        refuse(not_axiom(Name/Arity, Meant))
    ).
lint(predicate, Theory, _, clause(Head, _, Place, _)) :-
    functor(Head, Name, Arity),
    foreign_axiom(Name, Ours),
    \+ is_written(Theory, Name),
    Arity > 0,
    memoized(first(Theory, Name/Arity), =(Place), Place),
    refuse(warning(foreign_axiom(Name/Arity, Ours))).
lint(body, Theory, _, clause(Head, Body, _, _)) :-
    body_problem(Theory, Head, Body, Problem),
    refuse(Problem).

% reward/2 may also be a table of the theory's own, or DT-Golog's reward of a situation.
is_for_policies(Theory) :-
    \+ is_written(Theory, reward),
    \+ declared_name(Theory, option, extended, 0).

rewards_an_action(Theory) :-
    axiom(Theory, reward(A, _), _, _),
    ( var(A) ; callable(A), declares(Theory, action, A) ),
    !.

is_near_action(Theory, A) :-
    callable(A),
    functor(A, Name, _),
    declared_name(Theory, action, Action, _),
    is_slip_for(Name, Action).

% What other action languages call the axioms.
foreign_axiom(Name, Ours) :-
    member(Ours-Names,
           [ ssa/3-[causes, causes_val, causes_true, causes_false, effect, effects, initiates,
                    terminates],
             poss/2-[precondition, preconditions, precond, possible, executable],
             reading/3-[senses, sensor, observation],
             noise/3-[prob],
             initially/2-[init, initial],
             action/1-[prim_action, primitive_action, exog_action],
             fluent/1-[prim_fluent]
           ]),
    memberchk(Name, Names),
    !.

% `ssa(on, flip, on = false)` is sound, so F must be known to have other values.
is_never_truth(_, _, Value) :-
    (   rational(Value)
    ;   compound(Value), functor(Value, Name, Arity), function(Name, Arity, _)
    ).
is_never_truth(Theory, F, _) :-
    catch(( fluent_instances(Theory, F, [Instance|_]),
            (   possible_values(Theory, fluent(Instance), Values)
            ;   start(Theory, Instance, axiom(Start, _, _)),
                (   possible_values(Theory, Start, Values)
                ;   is_numeric(Theory, Instance),
                    Values = [0]
                )
            )
          ),
          sitcalc(_, _),
          fail),
    !,
    \+ memberchk(true, Values),
    \+ memberchk(false, Values).

is_logical(Operator, 1) :- memberchk(Operator, [not, \+]).
is_logical(Operator, 2) :-
    memberchk(Operator, [=, \=, ==, <, =<, <=, >, >=, and, &, or, implies, ;]).

% Leaves the clause's variables bound, so it is called under \+ or findall/3.
checked_term(Theory, clause(Head, Body, _, Names), Term) :-
    expression(Head, Expression, Kind, Subject),
    nonvar(Expression),
    \+ ( Head = define(_, _), memberchk(Expression, [[], [_|_], between(_, _), -inf]) ),
    name_variables(Names),
    term_variables(Subject, Given),
    maplist(=('$term'(unknown)), Given),
    term_variables(Body, Computed),
    maplist(unknown_unless_quantified(Expression), Computed),
    functor(Head, Name, _),
    expand(scope(Theory, lint(Name), 0), Kind, Expression, Term).

unknown_unless_quantified(Expression, Variable) :-
    (   subterm(Expression, _, Quantifier),
        compound(Quantifier),
        quantifier(Quantifier, X),
        X == Variable
    ->  true
    ;   Variable = '$term'(unknown)
    ).

%!  other_term(+Theory, +Clause, -Term) is semidet.
%   As checked_term/3, for a clause whose own faults are reported elsewhere.
other_term(Theory, Clause, Term) :-
    catch(checked_term(Theory, Clause, Term), sitcalc(_, _), fail).

% `gaussian(0, 1)` would pass for a compound symbol, if one were plausible there.
unknown_distribution(Theory, Clauses, Head, Term, Problem) :-
    branch(Term, Branch),
    (   Branch = value(Symbol),
        compound(Symbol),
        Symbol =.. [Name|Arguments],
        \+ ( member(Argument, Arguments), atom(Argument) ),
        length(Arguments, Arity)
    ;   Branch = apply(symbol(Name/Arity), _)
    ),
    (   is_drawing(Head)
    ->  Problem = unknown_distribution(Name/Arity)
    ;   Head = ssa(F, _, _),
        is_numeric(Theory, F),
        Problem = unknown_function(Name/Arity, Theory)
    ),
    \+ ( member(clause(Other, Body, _, _), Clauses),
         \+ same_use(Head, Other, Name),
         Other \== Head,
         name_in(Other-Body, Name)
       ).

is_drawing(Head) :- memberchk(Head, [prior(_, _), reading(_, _, _), noise(_, _, _)]).

same_use(Head, Other, Name) :-
    expression(Other, Expression, Kind, _),
    memberchk(Kind, [dist, outcome]),
    callable(Expression),
    functor(Expression, Name, _),
    (   is_drawing(Head)
    ->  is_drawing(Other)
    ;   Other = ssa(_, _, _)
    ).

branch(apply(if, [_|Branches]), Leaf) :- !, member(Branch, Branches), branch(Branch, Leaf).
branch(Leaf, Leaf).

is_numeric(Theory, F) :-
    ground(F),
    catch(start(Theory, F, axiom(Term, _, _)), sitcalc(_, _), fail),
    (   possible_values(Theory, Term, Values)
    ->  maplist(rational, Values)
    ;   Term = apply(Name, _),
        distribution(Name, _)
    ).

number_operand(apply(Operator, Terms), Operand) :-
    member(Term, Terms),
    (   Term = fluent(_)
    ->  once(( function(_, _, Operator) ; memberchk(Operator, [<, =<, >, >=, normal, uniform]) )),
        Operand = Term
    ;   number_operand(Term, Operand)
    ).

is_symbolic(Theory, Clauses, F) :-
    (   possible_values(Theory, fluent(F), _)
    ->  is_never_number(Theory, none, fluent(F))
    ;   catch(start(Theory, F, axiom(Start, _, _)), sitcalc(_, _), fail),
        is_never_number(Theory, F, Start),
        forall(( member(Clause, Clauses), Clause = clause(ssa(Changed, _, _), _, _, _),
                 \+ Changed \= F
               ),
               ( copy_term(Clause, Fresh),
                 other_term(Theory, Fresh, Term),
                 is_never_number(Theory, F, Term)
               ))
    ).

is_never_number(Theory, F, Term) :-
    forall(branch(Term, Branch),
           (   Branch == fluent(F)
           ;   Branch = apply(Operator, _),
               memberchk(Operator, [not, and, or])
           ;   leaves(Branch, Leaves),
               \+ memberchk(unknown, Leaves),
               possible_values(Theory, Branch, Values),
               \+ ( member(Value, Values), rational(Value) )
           )).

% The head of a language clause that an uncalled predicate is one slip of the finger away from.
meant_axiom(Theory, Name/Given, Meant) :-
    (   ( stored_head(Head) ; Head = proc(_, _), Given = 2, \+ foreign_axiom(Name, _) ),
        functor(Head, Word, Arity),
        is_slip_for(Name, Word),
        Name/Given \== Word/Arity,
        \+ is_written(Theory, Name)
    ->  Meant = [Word/Arity]
    ;   Meant = []
    ).

is_slip_for(Name, Word) :-
    maplist(atom_chars, [Name, Word], [Written, Letters]),
    one_slip(Written, Letters).

one_slip(Same, Same).
one_slip([_|Same], Same).
one_slip(Same, [_|Same]).
one_slip([_|Same], [_|Same]).
one_slip([A, B|Same], [B, A|Same]).
one_slip([Letter|Written], [Letter|Meant]) :- one_slip(Written, Meant).

% A names Outcome at Path, where a `noise` clause draws one of Values, or `any`.
named_outcome(Theory, Clauses, A, Path, Outcome, Values) :-
    compound(A),
    \+ \+ axiom(Theory, noise(A, _, _), _, _),
    member(Clause, Clauses),
    Clause = clause(noise(General, Y, _), _, _, _),
    \+ General \= A,
    subterm(General, Path, Argument),
    Argument == Y,
    subterm(A, Path, Outcome),
    ground(Outcome),
    (   findall(Place, axiom(Theory, noise(A, _, _), _, Place), [_]),
        other_term(Theory, Clause, Dist),
        \+ leaves(Dist, [unknown|_]),
        possible_values(Theory, Dist, Found)
    ->  Values = Found
    ;   Values = any
    ).

all_possible(Theory, A, Path, Values) :-
    functor(A, Name, Arity),
    functor(Other, Name, Arity),
    findall(Named, ( axiom(Theory, poss(Other, _), _, _), subterm(Other, Path, Named) ), Covered),
    (   is_list(Values)
    ->  forall(member(Value, Values), memberchk(Value, Covered))
    ;   memberchk('$other', Covered)
    ).
