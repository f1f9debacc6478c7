:- module(sitcalc_golog_conditions,
          [ surely/2,                   % +Context, ?Condition
            possibly/2,                 % +Context, ?Condition
            known_value/3,              % +Context, +Expression, -Value
            confirmed/2,                % +Context, +Question
            listed_action/2             % +Theory, ?Action
          ]).
:- use_module(library(apply), [foldl/4, maplist/3]).
:- use_module(library(lists), [append/2, list_to_set/2, member/2, nth1/3]).
:- use_module(library(solution_sequences), [distinct/2]).
:- use_module(library(terms), [foldsubterms/5, mapsubterms/3]).
:- use_module('../bridge/wire', [term_tokens/2]).
:- use_module('../language/enumerate', [logical/1]).
:- use_module('../language/expand', [expand/4]).
:- use_module('../language/fluents', [fluent_instances/3]).
:- use_module('../theory/names', [name_in/2]).
:- use_module('../language/symbols', [must_be_known/3]).
:- use_module('../regress/actions', [with_constants/3]).
:- use_module('../language/match', [is_open/1, subterm/3]).
:- use_module('../regress/repertoire', [repertoire/3]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [text_term/4, exact/2]).
:- use_module('../theory/theory', [declares/3]).
:- use_module(syntax,
              [ connective/2, connected/3, asks_agent/2, is_agents/2, bound/4, with_variables/2,
                free_variables_of/2, action_text/2, stored_term/2
              ]).
:- use_module('dialects/notes', [noted/2]).
:- autoload('dialects/conditions', [among/3, question/3, unpacked/2]).
:- autoload('dialects/formulas', [mentions_native/2]).

/** <module> The tests of a Golog program

A test binds its variables, as in `pi(n, ?(on(n)) : serve(n))`. What it needs to know of the state
is thrown as ask([Key, Kind, Whose, Tokens, Slots]), and Python comes back with [Key, Values] among
the Answers. For the Kinds "belief" and "mean" the value is the agent's, and is followed by two
bounds if it is rough. For "truth" and "value" they are all that the term may have: one in a single
world, and perhaps several where the agent is not sure. Whose is "believed" if the agent's belief is
meant even where the actual world is known. A Context is context(Theory, Answers).

A comparison of beliefs is asked about whole, with a slot [Name, Kind, Tokens] for each of them. So
its answer is a truth value, and the moves that were found for it serve all agents who give it.
*/

%!  surely(+Context, ?Condition) is nondet.
%!  possibly(+Context, ?Condition) is nondet.
%   Condition holds in all the worlds that Python has in mind, or in some.
surely(Context, Condition) :- test(Condition, surely, Context).
possibly(Context, Condition) :- test(Condition, possibly, Context).

test(Condition, Mode, Context) :-
    Context = context(Theory, _),
    free_variables_of(Condition, Free),
    (   var(Condition)
    ->  refuse(open_test(Condition))
    ;   memberchk(Condition, [true, false])
    ->  Condition == true
    ;   asks_agent(Theory, Condition)
    ->  in_parts(Condition, Mode, Context)
    ;   noted(Theory, dialect(_)),
        \+ mentions_native(Theory, Condition)
    ->  solutions_of(Free, Condition, Mode, Context)
    ;   Free == [],
        \+ is_golog(Condition)
    ->  answers(Context, truth, native(formula, Condition), Truths),
        is_so(Mode, true, Truths)
    ;   in_parts(Condition, Mode, Context)
    ).

% A quantifier of Golog's has no Domain, so it must be solved for.
is_golog(Condition) :-
    connective(Condition, Plain),
    (   Plain = some(_, _)
    ;   arg(_, Plain, Part),
        is_golog(Part)
    ),
    !.
is_golog(Condition) :-
    subsumes_term('$among'(_, _), Condition).

is_so(surely, Value, [Value]).
is_so(possibly, Value, Values) :- member(Value, Values).

opposite(surely, possibly).
opposite(possibly, surely).

% A dialect finds the solutions of a test as its own interpreter would, in each world.
solutions_of([], Condition, Mode, Context) :-
    !,
    answers(Context, truth, dialect(holds(Condition)), Truths),
    is_so(Mode, true, Truths).
solutions_of(Free, Condition, Mode, Context) :-
    answers(Context, value, dialect(all(Free, Condition)), Values),
    maplist(unpacked, Values, Lists),
    append(Lists, All),
    list_to_set(All, Solutions),
    member(Free, Solutions),
    (   Mode == surely
    ->  forall(member(List, Lists), memberchk(Free, List))
    ;   true
    ).

in_parts(Condition, Mode, Context) :-
    (   connected(part_goal(Mode, Context), Condition, Goal)
    ->  free_variables_of(Condition, Free),
        distinct(Free, Goal)
    ;   atomic_test(Condition, Mode, Context)
    ).

part_goal(Mode, Context, holds(P), test(P, Mode, Context)).
part_goal(Mode, Context, fails(P), \+ test(P, Other, Context)) :- opposite(Mode, Other).

% A test that has variables or beliefs in it, and no connective on the outside.
atomic_test(Condition, Mode, Context) :-
    Context = context(Theory, _),
    (   ( Condition = '$among'(X, Domain) ; Condition = in(X, Domain), var(X) )
    ->  among(Theory, X, Domain)
    ;   in_golog_words(Condition, Same)
    ->  test(Same, Mode, Context)
    ;   is_comparison(Condition),
        judged(Context, truth, formula, Condition, Truths)
    ->  is_so(Mode, true, Truths)
    ;   open_belief(Theory, Condition, Formula, Free)
    ->  distinct(Free, candidate(Context, Formula)),
        ( ground(Free) -> test(Condition, Mode, Context) ; refuse(open_test(Condition)) )
    ;   asks_agent(Theory, Condition)
    ->  with_beliefs(Context, 1, Condition, Plain),
        must_be_clear(Condition, Plain, Mode, Context),
        test(Plain, Mode, Context)
    ;   open_fluent(Theory, Condition, F)
    ->  each_instance(Theory, F, Condition),
        test(Condition, Mode, Context)
    ;   solved(Condition, Mode, Context)
    ).

in_golog_words(exists(X, P), some(X, P)).
in_golog_words(exists(X, Domain, P), some(X, Domain, P)).
in_golog_words(forall(X, Domain, P), all(X, Domain, P)).

% A fluent with a variable in it stands for each of its instances.
each_instance(Theory, F, Condition) :-
    (   fluent_instances(Theory, F, Fluents)
    ->  member(F, Fluents)
    ;   refuse(open_test(Condition))
    ).

solved(Condition, Mode, Context) :-
    Context = context(Theory, _),
    (   member(Condition, [X = Expression, Expression = X, X is Expression]),
        var(X),
        free_variables_of(Expression, [])
    ->  values_of(Context, Expression, Values),
        is_so(Mode, X, Values)
    ;   ( declares(Theory, predicate, Condition) ; logical(Condition) )
    ->  Condition =.. [Name|Written],
        maplist(known_value(Context), Written, Arguments),
        Goal =.. [Name|Arguments],
        Theory:Goal
    ;   Condition = poss(Action)
    ->  (   noted(Theory, dialect(_)),
            \+ ( nonvar(Action), noted(Theory, native(action(Action), _)) )
        ->  possibly(Context, and('$primitive'(Action), Condition))
        ;   listed_action(Theory, Action)
        ),
        answers(Context, truth, native(formula, Condition), Truths),
        is_so(Mode, true, Truths)
    ;   abbreviates(Theory, Condition, Meaning)
    ->  test(Meaning, Mode, Context)
    ;   refuse(open_test(Condition))
    ).

abbreviates(Theory, Head, Meaning) :-
    declares(Theory, define, Head),
    findall(Head-Expression, Theory:define(Head, Expression), [Head-Meaning]).

open_fluent(Theory, Condition, F) :-
    subterm(Condition, _, F),
    compound(F),
    declares(Theory, fluent, F),
    free_variables_of(F, [_|_]).

% Once its variables are bound, such a comparison can be asked about whole.
open_belief(Theory, Condition, Formula, [First|Others]) :-
    is_comparison(Condition),
    arg(_, Condition, Belief),
    is_agents(Theory, Belief),
    arg(1, Belief, Formula),
    free_variables_of(Formula, [First|Others]).

is_comparison(Condition) :-
    functor(Condition, Name, 2),
    memberchk(Name, [<, =<, <=, >, >=, =, \=, =:=, =\=, in]).

% Fails if a belief is too rough to be judged so, or if its number is needed to expand the rest.
judged(Context, Kind, Sort, Written, Values) :-
    arg(1, Context, Theory),
    asks_agent(Theory, Written),
    free_variables_of(Written, []),
    foldsubterms(slot(Theory), Written, Plain, Slots, []),
    foldl(named_slot, Slots, 1, _),
    catch(answers(Context, Kind, slotted(native(Sort, Plain), Slots), Values), sitcalc(_, _), fail),
    Values \== [].

slot(Theory, Term, '$term'(hidden(Variable, any)), Slots, Later) :-
    is_agents(Theory, Term),
    Term =.. [Name, Written],
    foldsubterms(slot(Theory), Written, Inner, Slots, [slot(Variable, Kind, Question)|Later]),
    agents_question(Name, Inner, Kind, Question).

named_slot(slot(Variable, _, _), Number, Next) :-
    atom_concat('_', Number, Variable),
    Next is Number + 1.

agents_question(bel, Formula, belief, formula(Formula)).
agents_question(mean, Expression, mean, native(value, Expression)).

% Place is 1 for a belief itself, and 2 or 3 for the ends of a rough estimate.
with_beliefs(Context, Place, Term, Plain) :-
    arg(1, Context, Theory),
    (   is_agents(Theory, Term)
    ->  Term =.. [Name, Written],
        free_variables_of(Written, Free),
        (   Free == []
        ->  true
        ;   distinct(Free, candidate(Context, Written))
        ),
        with_beliefs(Context, 1, Written, Inner),
        agents_question(Name, Inner, Kind, Question),
        answers(Context, Kind, Question, Values),
        ( nth1(Place, Values, Value) -> Plain = Value ; Values = [Plain] )
    ;   compound(Term)
    ->  Term =.. [Name|Parts],
        maplist(with_beliefs(Context, Place), Parts, Plains),
        Plain =.. [Name|Plains]
    ;   Plain = Term
    ).

must_be_clear(Condition, Plain, Mode, Context) :-
    (   member(Place, [2, 3]),
        with_beliefs(Context, Place, Condition, Bound),
        Bound \== Plain,
        ( test(Bound, Mode, Context) -> \+ test(Plain, Mode, Context) ; test(Plain, Mode, Context) )
    ->  refuse(rough_belief(Condition))
    ;   true
    ).

% The instances of a formula that has variables are those of its fluents, or those that may hold.
candidate(Context, Formula) :-
    Context = context(Theory, _),
    (   open_fluent(Theory, Formula, F),
        fluent_instances(Theory, F, Fluents)
    ->  member(F, Fluents),
        ( free_variables_of(Formula, []) -> true ; candidate(Context, Formula) )
    ;   arg(2, Context, Answers),
        possibly(context(Theory, believed(Answers)), Formula)
    ).

%!  known_value(+Context, +Expression, -Value) is det.
%   What has variables, or is a symbol, stays as it is.
known_value(Context, Expression, Value) :-
    (   free_variables_of(Expression, []),
        callable(Expression)
    ->  (   judged(Context, value, value, Expression, Values)
        ->  true
        ;   with_beliefs(Context, 1, Expression, Plain),
            values_of(Context, Plain, Values)
        ),
        (   Values = [Only]
        ->  Value = Only
        ;   refuse(uncertain(Expression))
        )
    ;   Value = Expression
    ).

values_of(Context, Expression, Values) :-
    answers(Context, value, native(value, Expression), Values).

answers(context(Theory, Given), Kind, Question, Values) :-
    (   Given = believed(Answers)
    ->  Whose = believed
    ;   Answers-Whose = Given-actual
    ),
    variant_sha1(Whose-Kind-Question, Hash),
    atom_string(Hash, Key),
    (   memberchk([Key, Texts], Answers)
    ->  maplist(value_from, Texts, Values)
    ;   term_for(Question, Theory, Term),
        (   Term = value(Value),
            memberchk(Kind, [truth, value])
        ->  Values = [Value]
        ;   term_tokens(Term, Tokens),
            maplist(atom_string, [Kind, Whose], [KindName, WhoseName]),
            findall(Slot, slot_data(Theory, Question, Slot), Slots),
            throw(ask([Key, KindName, WhoseName, Tokens, Slots]))
        )
    ).

slot_data(Theory, slotted(_, Slots), [Name, KindName, Tokens]) :-
    member(slot(Variable, Kind, Question), Slots),
    maplist(atom_string, [Variable, Kind], [Name, KindName]),
    term_for(Question, Theory, Term),
    term_tokens(Term, Tokens).

%!  confirmed(+Context, +Question) is semidet.
%   Question is ["possible", Action], or ["finishes", Action, Program] for a search.
confirmed(context(_, Answers), [Kind|Texts]) :-
    variant_sha1([Kind|Texts], Hash),
    atom_string(Hash, Key),
    (   memberchk([Key, Values], Answers)
    ->  Values == ["true"]
    ;   throw(ask([Key, Kind, "actual", Texts, []]))
    ).

%!  listed_action(+Theory, ?Action) is nondet.
%   The declared instances, with variables left for what nature chooses.
listed_action(Theory, Action) :-
    action_text(Action, Pattern),
    repertoire(Theory, Pattern, [Listed, Found]),
    (   Listed == "listed"
    ->  member(Text, Found),
        text_term(Theory, Text, Instance, _),
        with_constants(Theory, Instance, Folded),
        ( is_open(Folded) -> Action = Instance ; Action = Folded )
    ;   refuse(open_action(Action))
    ).

value_from(Text, Value) :-
    stored_term(Text, Written),
    exact(Written, Value).

term_for(dialect(Question), Theory, Term) :-
    question(Theory, Question, Term).
term_for(formula(Formula), Theory, Term) :-
    (   noted(Theory, dialect(_))
    ->  with_variables(Formula, Renamed),
        term_for(native(formula, Renamed), Theory, Term)
    ;   term_for(native(formula, Formula), Theory, Term)
    ).
term_for(slotted(Question, _), Theory, Term) :-
    term_for(Question, Theory, Term).
term_for(native(Kind, Written), Theory, Term) :-
    (   Kind == formula
    ->  in_native_words(Written, Expression)
    ;   Expression = Written
    ),
    mapsubterms(without_slot, Expression, Own),
    forall(( name_in(Own, Name), Name \== is ), must_be_known(Theory, [], Name)),
    expand(scope(Theory, query, 0), Kind, Expression, Term).

without_slot(Slot, 0) :- subsumes_term('$term'(_), Slot).

in_native_words(Condition, Formula) :-
    (   connective(Condition, Plain),
        Plain \= some(_, _)
    ->  Plain =.. [Name|Parts],
        maplist(in_native_words, Parts, Formulas),
        Formula =.. [Name|Formulas]
    ;   connective(Condition, some(Name, and('$among'(Name, Domain), P)))
    ->  bound(Name, P, [X], Instance),
        in_native_words(Instance, Inner),
        Formula = exists(X, Domain, Inner)
    ;   subsumes_term(_ is _, Condition)
    ->  Condition = (Left is Right),
        Formula = (Left = Right)
    ;   Formula = Condition
    ).
