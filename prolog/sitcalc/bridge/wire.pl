:- module(sitcalc_wire,
          [ term_tokens/2,              % +Term, -Tokens
            parts_data/1,               % -Data
            axiom_data/2,               % +Axiom, -Data
            effect_data/2,              % +Effect, -Data
            place_data/2,               % +Place, -Data
            value_token/2,              % +Value, -Token
            problem_data/2,             % +Exception, -Data
            data_text/2                 % +Data, -Text
          ]).
:- use_module(library(lists), [append/3]).
:- use_module('../language/terms', [part/2]).
:- use_module('../theory/memo', [memoized/3]).
:- use_module('../theory/syntax', [term_text/2]).
:- autoload('../check/hints', [problem_hint/3]).
:- autoload('../check/messages', [problem_text/2, is_limit/1]).

/** <module> Terms as data for Python

Data are lists, strings and integers, which Prolog's own writer prints as JSON. A term is a flat
list of tokens in postfix order, so that neither side recurses on its depth:

    7                    a small integer
    "n1/3", "slab"       any other number, and a symbol
    "vlit(3)", "h_1"     a fluent or a parameter, and a hidden value
    ["slot", N]          an action's number
    ["part", Id]         a part, which the reply has defined before
    [Op, Arity]          an operator, over the last Arity terms; `call` and `fault` add a label

A table repeats its rows, about ten times over in a Bayesian network, and each of its levels has the
same fault for the rows that it lacks. So those are sent as parts too.
*/

:- thread_local recurring/3.

%!  term_tokens(+Term, -Tokens) is det.
term_tokens(Term, Tokens) :-
    tokens(Term, Tokens, []).

tokens(value(Value)) --> { value_token(Value, Token) }, [Token].
tokens(fluent(F)) --> variable(F).
tokens(parameter(P)) --> variable(P).
tokens(slot(N)) --> [["slot", N]].
tokens(hidden(Name, _)) --> { string_concat(h, Name, Token) }, [Token].
tokens(part(Id)) --> [["part", Id]].
tokens(apply(Operator, Terms)) -->
    (   { Operator == categorical }
    ->  sent_once(apply(Operator, Terms))
    ;   node(apply(Operator, Terms))
    ).
tokens(call(Name, Terms)) --> node(call(Name, Terms)).
tokens(fault(Problem, Terms)) --> sent_once(fault(Problem, Terms)).

sent_once(Term) -->
    (   { part_id(Term, Id) }
    ->  [["part", Id]]
    ;   node(Term)
    ).

% Only a node over leaves is numbered here, so that it names no other part.
part_id(Term, Id) :-
    term_hash(Term, Hash),
    nonvar(Hash),
    (   recurring(Hash, Term, Known)
    ->  Id = Known
    ;   arg(2, Term, Terms),
        are_leaves(Terms),
        flag(sitcalc_part, Id, Id + 1),
        assertz(recurring(Hash, Term, Id))
    ).

are_leaves([]).
are_leaves([Term|Terms]) :-
    ( Term = value(_) -> true ; Term = fluent(_) ),
    are_leaves(Terms).

%!  parts_data(-Data) is det.
%   A pair [Id, Tokens] for each part that tokens may have named, each after those that it names.
parts_data(Data) :-
    findall([Id, Tokens], ( part(Id, Term), term_tokens(Term, Tokens) ), Large),
    findall([Id, Tokens], ( retract(recurring(_, Term, Id)), node(Term, Tokens, []) ), Small),
    append(Small, Large, Data).

node(apply(Operator, Terms)) --> node(Operator, Terms, []).
node(call(Name, Terms)) --> { term_text(Name, Label) }, node(call, Terms, [Label]).
node(fault(Problem, Terms)) --> { fault_text(Problem, Label) }, node(fault, Terms, [Label]).

% The commonest faults are worded here, so that a sound theory never loads the messages.
fault_text(no_such_fluent(F), Text) :- !, quoting(F, "`~s` is not a fluent", Text).
fault_text(no_entry(Head), Text) :- !, quoting(Head, "no `define` gives a value to `~s`", Text).
fault_text(Problem, Text) :- problem_text(Problem, Text).

quoting(Term, Format, Text) :-
    term_text(Term, Quoted),
    format(string(Text), Format, [Quoted]).

variable(Name) --> { memoized(token(Name), named_token(v, Name), Token) }, [Token].

node(Operator, Terms, Label) -->
    each(Terms),
    { atom_string(Operator, Name), length(Terms, Arity) },
    [[Name, Arity|Label]].

each([]) --> [].
each([Term|Terms]) --> tokens(Term), each(Terms).

%!  value_token(+Value, -Token) is det.
value_token(Value, Token) :-
    (   atom(Value)
    ->  memoized(Value, named_token(s, Value), Token)   % a table repeats its symbols in every row
    ;   integer(Value),
        abs(Value) < 1 << 60
    ->  Token = Value
    ;   rational(Value, Numerator, Denominator)
    ->  atomics_to_string([n, Numerator, /, Denominator], Token)
    ;   named_token(s, Value, Token)
    ).

named_token(Kind, Name, Token) :-
    term_text(Name, Text),
    string_concat(Kind, Text, Token).

%!  axiom_data(+Axiom, -Data) is det.
axiom_data(none, []).
axiom_data(axiom(Term, Name, Place), [Tokens, Kind|Where]) :-
    term_tokens(Term, Tokens),
    atom_string(Name, Kind),
    place_data(Place, Where).

%!  effect_data(+Effect, -Data) is det.
effect_data(F-Axiom, [Name|Data]) :-
    term_text(F, Name),
    axiom_data(Axiom, Data).

%!  place_data(+Place, -Data) is det.
place_data(Place, Data) :-
    (   nonvar(Place),
        Place = line(Path, Line)
    ->  Data = [Path, Line]
    ;   Data = ["", 0]
    ).

%!  problem_data(+Exception, -Data) is det.
%   Python picks the suggestion, from a misspelt name and the names that it may have meant.
problem_data(sitcalc(Place, Problem), [Kind, Text, Path, Line, Name, Candidates]) :-
    place_data(Place, [Path, Line]),
    (   is_limit(Problem)
    ->  Kind = "limit"
    ;   Problem = syntax(_, _)
    ->  Kind = "syntax"
    ;   ( Line > 0 ; Place == theory )
    ->  Kind = "theory"
    ;   Kind = "query"
    ),
    problem_text(Problem, Text),
    problem_hint(Problem, Name, Candidates).

%!  data_text(+Data, -Text) is det.
%   One line of JSON, but for a few escapes in strings, which Python mends.
data_text(Data, Text) :-
    format(string(Text), "~W", [Data, [quoted(true), character_escapes_unicode(true)]]).
