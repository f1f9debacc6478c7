:- module(sitcalc_projection,
          [ projection_data/5           % +Theory, +Actions, +Order, +Fluents, -Data
          ]).
:- use_module(library(apply), [exclude/3, foldl/4, maplist/3, maplist/4]).
:- use_module(library(lists), [append/2, member/2]).
:- use_module('../../language/fluents', [fluent_instances/3]).
:- use_module('../../theory/syntax', [text_term/4]).
:- use_module('../../bridge/wire', [value_token/2]).
:- use_module(conditions, [condition_goal/4, packed/2]).
:- use_module(memory, [memory/2, trim_memory/1, recalled/4]).
:- use_module(notes, [noted/2]).
:- use_module(states, [first_state/2, happened/4, value_token_in/4]).
:- autoload(relations,
            [state_of/2, extensions_at/4, general_atom/2, relations_read/3, is_unchanged/3]).

/** <module> A whole history at once, for a theory that has only one world

Nothing needs weighing then, so the state is carried forward without going back to Python. A state
is named by its hash, and a trie remembers each one and each move between two.
*/

:- set_prolog_flag(optimise, true).

%!  projection_data(+Theory, +Actions, +Order, +Fluents, -Data) is det.
%   Order has a place in Actions, from 0, for each action of the history. Data is [Values] with the
%   last values of Fluents, or [] if anything goes wrong: the usual way will then say what.
projection_data(Theory, Texts, Order, Names, Data) :-
    trim_memory(Theory),
    (   noted(Theory, dialect(Dialect)),
        catch(projected(Dialect, Theory, Texts, Order, Names, Tokens), Error, give_up(Error))
    ->  Data = [Tokens]
    ;   Data = []
    ).

give_up(Exception) :-
    \+ memberchk(Exception, [error(_, _), sitcalc(_, _)]),
    throw(Exception).

% IndiGolog's laws are quicker in Python, unless each step would have to be sent the whole history.
projected(indigolog, Theory, Texts, Order, Names, Tokens) :-
    \+ fluent_instances(Theory, _, _),
    Table =.. [actions|Texts],
    first_state(Theory, First),
    foldl(happened_at(Theory, Table), Order, First, State),
    maplist(value_token_in(Theory, State), Names, Tokens).
projected(reiter, Theory, Texts, Order, Names, Tokens) :-
    memory(Theory, Memory),
    maplist(action(Theory, Memory), Texts, Actions, Needs),
    maplist(fluent(Theory, Memory), Names, Fluents, Asked),
    append([Needs, Asked], Lists),
    append(Lists, All),
    sort(All, Needed),
    recalled(Memory, start(Needed), started(Theory, Memory, Needed), First),
    length(Order, Length),
    length(Actions, Count),
    (   Length >= 5 * Count,
        Needed = [_, _|_]
    ->  maplist(with_changed(Theory, Memory, Needed), Actions, Steps)
    ;   findall(Action-Needed, member(Action, Actions), Steps)
    ),
    Table =.. [steps|Steps],
    through(Order, walk(Theory, Memory, Table), 100, First, Pairs),
    maplist(value(Theory, Pairs), Fluents, Values),
    maplist(value_token, Values, Tokens).

happened_at(Theory, Table, Place, Before, After) :-
    N is Place + 1,
    arg(N, Table, Text),
    happened(Theory, Text, Before, After).

action(Theory, Memory, Text, Action, Needs) :-
    recalled(Memory, action(Text), read_action(Theory, Text), Action-Needs).

read_action(Theory, Text, Action-Needs) :-
    text_term(Theory, Text, Action, _),
    ground(Action),
    Theory:action(Action),
    relations_read(Theory, 'own poss'(Action, _), Needs).

% Finding the relations that an action leaves alone pays only if it is done several times.
with_changed(Theory, Memory, Needed, Action, Action-Changed) :-
    recalled(Memory, changed(Action, Needed), exclude(is_left(Theory, Action), Needed), Changed).

is_left(Theory, Action, Fluent) :-
    general_atom(Fluent, Atom),
    is_unchanged(Theory, Atom, Action).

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

started(Theory, Memory, Needed, Name) :-
    noted(Theory, start(at(Situation))),
    extensions_at(Theory, Needed, at(Situation), Pairs),
    named(Memory, Pairs, Name).

named(Memory, Pairs, Name) :-
    variant_sha1(Pairs, Name),
    trie_update(Memory, Name, Pairs).

% Where states seldom recur, remembering them costs more than it saves. Then the Credit runs out.
through([], walk(_, Memory, _), _, Name, Pairs) :-
    trie_lookup(Memory, Name, Pairs).
through([Place|Order], Walk, Credit, Before, Last) :-
    Walk = walk(_, Memory, Table),
    N is Place + 1,
    arg(N, Table, Action-_),
    (   trie_lookup(Memory, Before-Action, After)
    ->  More is Credit + 1,
        through(Order, Walk, More, After, Last)
    ;   trie_lookup(Memory, Before, Pairs),
        (   Credit > 0
        ->  moved(Walk, Place, Pairs, Later),
            named(Memory, Later, After),
            trie_insert(Memory, Before-Action, After),
            Less is Credit - 1,
            through(Order, Walk, Less, After, Last)
        ;   foldl(moved(Walk), [Place|Order], Pairs, Last)
        )
    ).

moved(walk(Theory, _, Table), Place, Pairs, Later) :-
    N is Place + 1,
    arg(N, Table, Action-Changed),
    \+ \+ ( state_of(Pairs, State), Theory:'own poss'(Action, State) ),
    extensions_at(Theory, Changed, after(Action, Pairs), New),
    !,
    updated(New, Pairs, Later).

updated([], Pairs, Pairs).
updated([Fluent-New|Others], [Pair|Pairs], [Updated|Later]) :-
    (   Pair = Fluent-_
    ->  Updated = Fluent-New,
        updated(Others, Pairs, Later)
    ;   Updated = Pair,
        updated([Fluent-New|Others], Pairs, Later)
    ).

value(Theory, Pairs, Fluent, Value) :-
    (   memberchk(Fluent-Extension, Pairs)
    ->  packed(Extension, Value)
    ;   state_of(Pairs, State),
        condition_goal(Theory, Fluent, State, Goal),
        Theory:Goal
    ->  Value = true
    ;   Value = false
    ).
