:- module(sitcalc_projection,
          [ projection_data/5           % +Theory, +Actions, +Order, +Fluents, -Data
          ]).
:- use_module(library(apply), [maplist/3, maplist/4]).
:- use_module(library(lists), [append/2]).
:- use_module('../syntax').
:- use_module('../wire').
:- use_module(conditions).
:- use_module(notes).
:- use_module(relations).

/** <module> A whole history at once, for a theory that has only one world

Nothing needs weighing then, so the state is carried forward without going back to Python. A state
is named by its hash, and a trie remembers each one and each move between two.
*/

%!  projection_data(+Theory, +Actions, +Order, +Fluents, -Data) is det.
%   Order has a place in Actions, from 0, for each action of the history. Data is [Values] with the
%   last values of Fluents, or [] if anything goes wrong: the usual way will then say what.
projection_data(Theory, Texts, Order, Names, Data) :-
    (   catch(projected(Theory, Texts, Order, Names, Values), Exception, give_up(Exception))
    ->  maplist(value_token, Values, Tokens),
        Data = [Tokens]
    ;   Data = []
    ).

give_up(Exception) :-
    \+ memberchk(Exception, [error(_, _), sitcalc(_, _)]),
    throw(Exception).

projected(Theory, Texts, Order, Names, Values) :-
    memory(Theory, Memory),
    maplist(action(Theory, Memory), Texts, Actions, Needs),
    maplist(fluent(Theory, Memory), Names, Fluents, Asked),
    append([Needs, Asked], Lists),
    append(Lists, All),
    sort(All, Needed),
    recalled(Memory, start(Needed), first_state(Theory, Memory, Needed), First),
    Table =.. [actions|Actions],
    through(Order, Table, Theory, Memory, Needed, First, Last),
    trie_lookup(Memory, Last, Pairs),
    maplist(value(Theory, Pairs), Fluents, Values).

memory(Theory, Memory) :-
    (   noted(Theory, memory(Memory)),
        trie_property(Memory, node_count(Count)),
        Count < 200 000
    ->  true
    ;   retractall(Theory:'$noted'(memory(_))),
        trie_new(Memory),
        note(Theory, memory(Memory))
    ).

:- meta_predicate recalled(+, +, 1, -).

recalled(Memory, Key, Compute, Value) :-
    (   trie_lookup(Memory, Key, Known)
    ->  true
    ;   once(call(Compute, Known)),
        trie_insert(Memory, Key, Known)
    ),
    Value = Known.

action(Theory, Memory, Text, Action, Needs) :-
    recalled(Memory, action(Text), read_action(Theory, Text), Action-Needs).

read_action(Theory, Text, Action-Needs) :-
    text_term(Theory, Text, Action, _),
    ground(Action),
    Theory:action(Action),
    relations_read(Theory, 'own poss'(Action, _), Needs).

fluent(Theory, Memory, Name, Fluent, Needs) :-
    recalled(Memory, fluent(Name), read_fluent(Theory, Name), Fluent-Needs).

read_fluent(Theory, Name, Fluent-Needs) :-
    text_term(Theory, Name, Fluent, _),
    (   Fluent = extension(_, _)
    ->  general_atom(Fluent, Atom)
    ;   Atom = Fluent
    ),
    condition_goal(Theory, Atom, _, Goal),
    relations_read(Theory, Goal, Needs).

first_state(Theory, Memory, Needed, Name) :-
    noted(Theory, start(at(Situation))),
    state_at(Theory, Memory, Needed, at(Situation), Name).

state_at(Theory, Memory, Fluents, Situation, Name) :-
    extensions_at(Theory, Fluents, Situation, Pairs),
    variant_sha1(Pairs, Name),
    trie_update(Memory, Name, Pairs).

through([], _, _, _, _, Last, Last).
through([Place|Order], Table, Theory, Memory, Fluents, Before, Last) :-
    succ(Place, N),
    arg(N, Table, Action),
    (   trie_lookup(Memory, Before-Action, After)
    ->  true
    ;   trie_lookup(Memory, Before, Pairs),
        \+ \+ ( state_of(Pairs, State), Theory:'own poss'(Action, State) ),
        state_at(Theory, Memory, Fluents, after(Action, Pairs), After),
        trie_insert(Memory, Before-Action, After)
    ->  true
    ),
    through(Order, Table, Theory, Memory, Fluents, After, Last).

value(Theory, Pairs, Fluent, Value) :-
    (   memberchk(Fluent-Extension, Pairs)
    ->  packed(Extension, Value)
    ;   state_of(Pairs, State),
        condition_goal(Theory, Fluent, State, Goal),
        Theory:Goal
    ->  Value = true
    ;   Value = false
    ).
