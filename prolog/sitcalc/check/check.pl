:- module(sitcalc_check,
          [ check_theory/6              % +Theory, +Clauses, +Unloaded, +Effort, -Faults, -Warnings
          ]).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(lists), [append/3, is_set/1, member/2, numlist/3]).
:- use_module(library(pairs), [group_pairs_by_key/2, pairs_values/2]).
:- use_module('../theory/problems', [at/2]).
:- use_module('../theory/theory', [axiom/4, declares/3, declared_name/4]).
:- use_module('../language/enumerate', [some_solutions/5]).
:- use_module('../language/fluents', [fluent_declaration/4, fluent_instances/3]).
:- use_module('../language/match', [subterm/3]).
:- use_module('../regress/initial',
              [ initial_fluents/3, described_fluents/4, start/3, fluent_domain/4, initial_axiom/3,
                parameter/3
              ]).
:- use_module('../regress/outcomes', [drawn_path/3]).
:- use_module('../regress/rules', [rule/3]).
:- use_module(lint, [lint_check/2, lint/4]).
:- autoload(constants, [check_constants/2]).

/** <module> Finding every fault of a theory at once

Each clause is first checked alone (lint.pl, constants.pl). What shows only in instances, such as a
cycle of priors or two axioms that disagree, is found by regressing the fluents and a sample of the
actions. All of it runs on a budget of inferences, so a generator without end cannot hang it. What
the budget leaves out is still refused when a query reaches it.

Hook: finding(+Theory, +Effort, -Finding) adds fault(Place, Problem) or warning(Place, Problem).
*/

:- multifile finding/3.
:- meta_predicate finding_of(0, +, -).

% Inferences for each stage and for the priors, and instances of each action. Loading is "quick".
effort("quick", 200 000, 20 000, 3).
effort("thorough", 10 000 000, 10 000 000, 500).

%!  check_theory(+Theory, +Clauses, +Unloaded, +Effort, -Faults, -Warnings) is det.
%   Faults include the problems of loading, Unloaded. Each list is in the order of the lines.
check_theory(Theory, Clauses, Unloaded, Effort, Faults, Warnings) :-
    findall(Finding,
            (   member(sitcalc(Place, Problem), Unloaded),
                Finding = fault(Place, Problem)
            ;   clause_finding(Theory, Clauses, Effort, Finding)
            ;   twice_defined(Theory, Finding)
            ),
            Local),
    findall(Finding,
            (   instance_finding(Theory, Effort, Finding),
                arg(1, Finding, Place),
                \+ memberchk(fault(Place, _), Local)
            ;   finding(Theory, Effort, Finding)
            ),
            Global),
    append(Local, Global, Findings),
    in_order(fault, Findings, Faults),
    in_order(warning, Findings, Warnings).

in_order(Severity, Findings, Problems) :-
    findall(Place-Key-sitcalc(Place, Problem),
            ( member(Finding, Findings),
              Finding =.. [Severity, Place, Problem],
              copy_term(Problem, Key, _),
              numbervars(Key, 0, _)
            ),
            Keyed),
    sort(1, @<, Keyed, Sorted),
    pairs_values(Sorted, Problems).

clause_finding(Theory, Clauses, Effort, Finding) :-
    effort(Effort, Budget, _, _),
    member(Clause, Clauses),
    Clause = clause(_, _, Place, _),
    (   lint_check(Clause, Check),
        Goal = lint(Check, Theory, Clauses, Clause)
    ;   Effort == "thorough",
        Goal = check_constants(Theory, Clause)
    ),
    finding_of(at(Place, Goal), Budget, sitcalc(Where, Problem)),
    (   Problem = warning(Cause)
    ->  Finding = warning(Where, Cause)
    ;   Finding = fault(Where, Problem)
    ).

% The problem that Goal throws within Budget inferences.
finding_of(Goal, Budget, Problem) :-
    catch(call_with_inference_limit(at(theory, \+ \+ Goal), Budget, _), Exception, true),
    nonvar(Exception),
    (   Exception = sitcalc(_, _)
    ->  Problem = Exception
    ;   Exception \= inspected(_),
        throw(Exception)
    ).

twice_defined(Theory, fault(Second, disagree(Name, Head, First, Second))) :-
    member(Name, [define, fluent]),
    may_repeat(Theory, Name),
    findall(Hash-(Place-Definition),
            ( Definition =.. [Name, Head, Meaning],
              axiom(Theory, Definition, Body, Place),
              Body == true,
              Meaning \== '$any',
              variant_sha1(Head, Hash)
            ),
            Keyed),
    keysort(Keyed, Sorted),
    group_pairs_by_key(Sorted, Groups),
    member(_-[First-Definition|Others], Groups),
    member(Second-Other, Others),
    Other \=@= Definition,
    \+ same_domain(Theory, Definition, Other),
    arg(1, Definition, Head).

may_repeat(Theory, Name) :-
    Definition =.. [Name, Head, _],
    findall(Head, ( unsure_head(Name, Theory, Head), axiom(Theory, Definition, _, _) ), Heads),
    \+ ( ground(Heads), is_set(Heads) ).

unsure_head(fluent, _, _).
unsure_head(define, Theory, Head) :-
    declared_name(Theory, define, Name, Arity),
    functor(Head, Name, Arity),
    \+ declares(Theory, table, Head).

% A faulty Domain is reported by itself.
same_domain(Theory, fluent(_, One), fluent(_, Other)) :-
    catch(maplist(domain_members(Theory), [One, Other], [Same, Same]), sitcalc(_, _), true).

domain_members(Theory, Written, Members) :-
    fluent_domain(Theory, Written, none, Domain),
    (   Domain = values(Values)
    ->  sort(Values, Members)
    ;   Domain = range(Low, High),
        High - Low < 1000
    ->  numlist(Low, High, Members)
    ;   Members = Domain
    ).

instance_finding(Theory, Effort, Finding) :-
    effort(Effort, Budget, ForPriors, Samples),
    (   first_at_each_place(start_fault(Theory, ForPriors), Finding)
    ;   generator_fault(Theory, Finding)
    ;   first_at_each_place(action_finding(Theory, Budget, Samples), Finding)
    ).

:- meta_predicate first_at_each_place(1, -).

first_at_each_place(Generator, Finding) :-
    findall(Found, call(Generator, Found), All),
    sort(1, @<, All, Firsts),
    member(Finding, Firsts).

start_fault(Theory, Budget, fault(Place, Problem)) :-
    finding_of(all_starts(Theory), Budget, First),
    (   First = sitcalc(Place, Problem)
    ;   catch(some_fluents(Theory, Fluents), sitcalc(_, _), fail),
        within(Budget, Fluents, F),
        finding_of(initial_fluents(Theory, [F], _), Budget, sitcalc(Place, Problem))
    ).

all_starts(Theory) :-
    some_fluents(Theory, Fluents),
    described_fluents(Theory, outline(Theory), Fluents, _).

% A prior that only looks up a table of constants depends on its keys, whatever the rows are.
outline(Theory, F, Start) :-
    (   findall(Prior-Body-Place, axiom(Theory, prior(F, Prior), Body, Place), [Lookup-Body-Place]),
        Body == true,
        compound(Lookup),
        declares(Theory, table, Lookup),
        \+ axiom(Theory, initially(F, _), _, _),
        compound_name_arguments(Lookup, Name, Keys),
        maplist(fluent_key(Theory), Keys, Terms)
    ->  Start = axiom(apply(Name, Terms), prior, Place)
    ;   start(Theory, F, Start)
    ).

fluent_key(Theory, Key, fluent(Key)) :-
    atom(Key),
    declared_name(Theory, fluent, Key, 0).

% Where the fluents cannot all be listed, those that are given a start by name.
some_fluents(Theory, Fluents) :-
    (   fluent_instances(Theory, _, Fluents)
    ->  true
    ;   findall(F,
                ( member(Head, [prior(F, _), initially(F, _)]),
                  axiom(Theory, Head, _, _),
                  ground(F),
                  fluent_declaration(Theory, F, _, _)
                ),
                Fluents)
    ).

% Each Item of Items, until Budget inferences have been spent on them.
within(Budget, Items, Item) :-
    statistics(inferences, Start),
    member(Item, Items),
    statistics(inferences, Now),
    (   Now - Start > Budget
    ->  !,
        fail
    ;   true
    ).

generator_fault(Theory, fault(Place, Problem)) :-
    member(Head-Goal, [ parameter(_, _)-parameter(Theory, _, _),
                        weight(_)-initial_axiom(Theory, weight, _),
                        constraint(_)-initial_axiom(Theory, constraint, _)
                      ]),
    once(axiom(Theory, Head, _, First)),
    catch(( call_with_inference_limit(forall(Goal, true), 10 000 000, inference_limit_exceeded),
            Place-Problem = First-endless_generator
          ),
          sitcalc(Place, Problem),
          true).

% An action that breaks an axiom need never be done, so only a contradiction is a fault.
action_finding(Theory, Budget, Samples, Finding) :-
    findall(Hash-Action, ( action_pattern(Theory, Action), variant_sha1(Action, Hash) ), Keyed),
    sort(1, @<, Keyed, Distinct),
    within(Budget, Distinct, _-Pattern),
    sample(Theory, Pattern, Budget, Samples, Form),
    finding_of(rule(Theory, Form, _), Budget, sitcalc(Place, Problem)),
    Place = line(_, _),
    (   memberchk(Problem, [disagree(_, _, _, _), outcome_cycle, seen_and_hidden])
    ->  Finding = fault(Place, Problem)
    ;   Finding = warning(Place, Problem)
    ).

action_pattern(Theory, Action) :-
    member(Head, [ action(Action), ssa(_, Action, _), likelihood(Action, _), reading(Action, _, _),
                   noise(Action, _, _)
                 ]),
    axiom(Theory, Head, _, _),
    nonvar(Action).

sample(Theory, Pattern, Budget, Samples, Pattern) :-
    axiom(Theory, action(Pattern), Body, _),
    (   catch(some_solutions(Theory, Pattern, Body, Samples, Instances), error(_, _), fail)
    ->  within(Budget, Instances, Pattern)
    ;   true
    ),
    findall(Path, drawn_path(Theory, Pattern, Path), Drawn),
    findall(Path, ( subterm(Pattern, Path, Open), var(Open), \+ memberchk(Path, Drawn) ), Paths),
    foldl(slot_at(Pattern), Paths, 0, _).

slot_at(Action, Path, N, Next) :-
    once(subterm(Action, Path, Argument)),
    ignore(Argument = '$slot'(N)),
    Next is N + 1.
