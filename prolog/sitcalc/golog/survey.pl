:- module(sitcalc_survey,
          [ survey_data/4               % +Subject, +Theory, +Arguments, -Data
          ]).
:- use_module(library(apply), [maplist/3]).
:- use_module(library(lists), [list_to_set/2, member/2]).
:- use_module('../language/match', [subterm/3]).
:- use_module(syntax, [action_text/2, stored_text/2, stored_term/2]).
:- use_module('../regress/initial', [start/3, initial_axiom/3]).
:- use_module('../language/fluents', [fluent_declaration/4, fluent_instances/3]).
:- use_module('../regress/repertoire', [repertoire/3]).
:- use_module('../theory/problems', [refuse/1]).
:- use_module('../theory/syntax', [text_term/4, term_text/2]).
:- use_module('../theory/theory',
              [ axiom_head/1, axiom/4, axiom/5, has_axioms/2, declares/3, declared_name/4
              ]).
:- use_module('../bridge/wire', [term_tokens/2]).
:- use_module('dialects/calls', [called/2]).
:- use_module('dialects/notes', [noted/2]).
:- autoload('dialects/conditions', [job/3, unpacked/2]).
:- autoload('dialects/dtgolog', [reward_term/2]).
:- autoload('dialects/modes', [lists_itself/2]).
:- autoload('dialects/relations', [general_atom/2, relations_read/3]).
:- autoload('dialects/stgolog', [ways/3]).
:- autoload('dialects/direct', [direct_data/5]).

/** <module> What there is to do and to look at in a theory

Simulating a theory and comparing two must find its fluents and actions, also where the theory
declares no more than `primitive_action(up(_))`.
*/

%!  survey_data(+Subject, +Theory, +Arguments, -Data) is det.
survey_data("fluents", Theory, [], [Dialect, Fluents, Relations, IsMixed]) :-
    (   noted(Theory, interpreter(Name))
    ->  atom_string(Name, Dialect)
    ;   Dialect = ""
    ),
    texts(F, started_fluent(Theory, F), Fluents),
    texts(F, relation_of(Theory, F), Relations),
    (   noted(Theory, native(_, _))
    ->  IsMixed = 1
    ;   IsMixed = 0
    ).
survey_data("members", _, [Text], Members) :-
    stored_term(Text, Packed),
    unpacked(Packed, Extension),
    (   Extension = open(List)
    ->  true
    ;   List = Extension
    ),
    findall(Spelt, ( is_list(List), member(Member, List), action_text(Member, Spelt) ), Members).
survey_data("senses", Theory, [Text], Fluents) :-
    stored_term(Text, Action),
    texts(F,
          ( noted(Theory, dialect(indigolog)),
            Theory:senses(Action, F),
            ground(F),
            fluent_declaration(Theory, F, _, _)
          ),
          Fluents).
survey_data("actions", Theory, [], [Patterns, Terms, Constants]) :-
    findall(Action, action_pattern(Theory, Action), Found),
    maplist(action_text, Found, Texts),
    list_to_set(Texts, Distinct),
    findall(Text, ( member(Pattern, Distinct), listed_or_open(Theory, Pattern, Text) ), All),
    list_to_set(All, Patterns),
    findall(Tokens, ( member(Action, Found), possible_ones(Theory, Action, Tokens) ), Terms),
    texts(Constant, constant_of(Theory, Constant), Constants).
survey_data("reward", Theory, [], Data) :-
    findall(Tokens, ( reward_term(Theory, Term), term_tokens(Term, Tokens) ), Data).
survey_data("outcomes", Theory, [Text], Outcomes) :-
    stored_term(Text, Action),
    texts(Way,
          ( noted(Theory, interpreter(dtgolog)), ways(Theory, Action, Ways), member(Way, Ways) ),
          Outcomes).
survey_data("agents", Theory, [], Actions) :-
    texts(Action,
          ( Theory:agentAction(Action), ( ground(Action) -> true ; refuse(open_action(Action)) ) ),
          Actions).
survey_data("direct", Theory, [Actions, Formulas], Data) :-
    findall(F, relation_of(Theory, F), Relations),
    direct_data(Theory, Relations, Actions, Formulas, Data).

:- meta_predicate texts(?, 0, -).

texts(Term, Goal, Texts) :-
    findall(Text, ( Goal, term_text(Term, Text) ), All),
    list_to_set(All, Texts).

% The fluents that can be listed and have a start.
started_fluent(Theory, F) :-
    axiom(Theory, fluent(Pattern, _), _, _),
    \+ noted(Theory, relation(Pattern, _, _, _, _)),
    Pattern \== '$history',
    \+ is_bookkeeping(Theory, Pattern),
    \+ noted(Theory, function(Pattern, _, _)),
    fluent_instances(Theory, Pattern, Fluents),
    member(F, Fluents),
    (   start(Theory, F, axiom(_, _, _))
    ->  true
    ;   has_axioms(Theory, weight(_)),
        once(( initial_axiom(Theory, weight, Axiom), subterm(Axiom, _, Leaf), Leaf == fluent(F) ))
    ).

relation_of(Theory, F) :-
    noted(Theory, relation(Atom, _, _, stored, _)),
    general_atom(F, Atom),
    \+ is_bookkeeping(Theory, F).

% A predicate that walks a situation, such as one that prints it, is no fluent to its author.
is_bookkeeping(Theory, F) :-
    noted(Theory, dialect(reiter)),
    (   F == initial_situation
    ;   F = extension(Name, _),
        (   memberchk(Name, [last_action, whole_situation])
        ;   general_atom(F, Atom),
            noted(Theory, relation(Atom, _, Goal, _, _)),
            \+ ( lists_itself(Theory, Goal), \+ calls_undefined(Theory, Goal) ),
            relations_read(Theory, 'own poss'(_, _), Needed),
            \+ memberchk(F, Needed),
            \+ Theory:restoreSitArg(Atom, _, _)
        )
    ).

calls_undefined(Theory, Head) :-
    clause(Theory:Head, Body),
    called(Body, Goal),
    callable(Goal),
    \+ predicate_property(Theory:Goal, visible).

action_pattern(Theory, Action) :-
    axiom(Theory, action(Action), _, _),
    \+ ( nonvar(Action), ( noted(Theory, built_in_action(Action)) ; Action = [_|_] ) ).

listed_or_open(Theory, Pattern, Text) :-
    (   repertoire(Theory, Pattern, ["listed", Texts])
    ->  member(Listed, Texts),
        text_term(Theory, Listed, Action, _),
        \+ noted(Theory, built_in_action(Action)),
        action_text(Action, Text)
    ;   Pattern \== "_",
        Text = Pattern
    ).

possible_ones(Theory, Action, Tokens) :-
    noted(Theory, dialect(reiter)),
    \+ ground(Action),
    job(Theory, all(Action, poss(Action)), Term),
    term_tokens(Term, Tokens).

% The numbers and the objects that stand as arguments in the clauses.
constant_of(Theory, Constant) :-
    (   axiom_head(Head),
        \+ ( Head = fluent(_), noted(Theory, dialect(reiter)) )
    ;   declared_name(Theory, predicate, Name, Arity),
        functor(Head, Name, Arity),
        \+ memberchk(Head, [proc(_, _), restoreSitArg(_, _, _)])
    ),
    clause(Theory:Head, Body),
    ( Goal = Head ; called(Body, Goal) ),
    Goal \= _:_,
    subterm(Goal, [_|_], Constant),
    ground(Constant),
    \+ is_list(Constant),
    \+ noted(Theory, initial(Constant)),
    \+ ( callable(Constant), declares(Theory, _, Constant) ),
    (   compound(Constant)
    ->  noted(Theory, dialect(reiter)),
        functor(Constant, Functor, _),
        \+ current_op(_, _, Functor),
        \+ predicate_property(system:Constant, defined)
    ;   true
    ).
