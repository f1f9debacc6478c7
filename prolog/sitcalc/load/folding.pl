:- module(sitcalc_folding,
          [ folded_items/3              % +Theory, +Items, -Folded
          ]).
:- use_module(library(apply), [foldl/4, include/3, maplist/2, maplist/3, maplist/4]).
:- use_module(library(lists), [append/2, member/2]).
:- use_module(library(assoc), [get_assoc/3, list_to_assoc/2]).
:- use_module(library(pairs), [pairs_keys/2]).
:- use_module('../theory/irrationals', [note_irrational/5]).
:- use_module('../theory/names', [name_in/2]).
:- use_module('../theory/syntax', [exact/2]).
:- use_module('../theory/theory', [axiom_head/1, map_goals/3, control/1]).
:- use_module('../language/functions', [arithmetic_term/2]).
:- use_module('../language/match', [subterm/3, approximate/2]).
:- use_module(data, [has_data/1, is_constant/1, is_function/1, is_arithmetic/1]).

/** <module> Arithmetic in plain data

To Prolog the `2 * 3` of `goal(2 * 3)` is a pair, which would never match the number 6. So constant
arithmetic is done as a theory is loaded, in plain heads and in bodies. But the `1-2` of `road(1-2)`
stays a pair if it can reach a clause that takes it apart, such as `link(A, B) :- road(A-B)`.

Where a term can go is told by a graph. Its nodes are the arguments of predicates and the variables
of clauses, and each is a Prolog variable, so that joining two is unifying them. A joined node is a
list with an open end, of the functions that are taken apart there.
*/

%!  folded_items(+Theory, +Items, -Folded) is det.
folded_items(Theory, Items, Folded) :-
    findall(Name/Arity-Kind, own_name(Items, Kind, Name, Arity), Found),
    sort(Found, Own),
    foldl(argument_nodes, Own, Pairs, []),
    list_to_assoc(Pairs, Nodes),
    maplist(marked(graph(Nodes, Own)), Items, Marked, Marks),
    append(Marks, All),
    maplist(taken_apart, All),
    maplist(folded_item(Theory, Own), Marked, Folded).

% The theory's own names hide the functions.
own_name(Items, Kind, Name, Arity) :-
    member(clause(Head, _, _, _), Items),
    (   axiom_head(Head)
    ->  Head =.. [Kind, Named|_],
        memberchk(Kind, [fluent, define, parameter, action]),
        callable(Named)
    ;   Kind-Named = predicate-Head
    ),
    functor(Named, Name, Arity).

argument_nodes(Name/Arity-predicate, [Name/Arity-Nodes|Pairs], Pairs) :- !, length(Nodes, Arity).
argument_nodes(_, Pairs, Pairs).

% In a marked clause each datum is datum(Term, Node). Marks are pairs Node-Function, for the
% patterns. They are added once all nodes are joined.
marked(Graph, Item, marked(Head, Body, Place, Names), Marks) :-
    has_data(Item),
    !,
    Item = clause(Written, Goals, Place, Names),
    term_variables(Written-Goals, Variables),
    pairs_keys(Joins, Variables),
    marked_head(Graph, Written, Head),
    map_goals(marked_goal(Graph), Goals, Body),
    phrase(( marked_goals(Head), marked_goals(Body) ), Data),
    foldl(joined(Graph, Joins), Data, Marks, []).
marked(_, Item, Item, []).

% The second argument of proc/2 and of reward/2 is no plain Prolog, and does its own arithmetic.
marked_head(_, Head, Head) :- ( axiom_head(Head) ; atom(Head) ; is_arithmetic(Head) ), !.
marked_head(Graph, Head, Marked) :-
    marked_goal(Graph, Head, '$goal'(Name, Data)),
    (   memberchk(Name, [proc, reward]),
        Data = [Subject, datum(Expression, _)],
        \+ is_constant(Expression)
    ->  Marked = '$goal'(Name, [Subject, kept(Expression)])
    ;   Marked = '$goal'(Name, Data)
    ).

% All the arguments of a built-in share one node, since any may flow into any other.
marked_goal(graph(Nodes, _), Goal, Marked) :-
    (   compound(Goal),
        \+ is_arithmetic(Goal)
    ->  compound_name_arguments(Goal, Name, Arguments),
        length(Arguments, Arity),
        (   get_assoc(Name/Arity, Nodes, Own)
        ->  maplist(at_node, Own, Arguments, Data)
        ;   maplist(at_node(_), Arguments, Data)
        ),
        Marked = '$goal'(Name, Data)
    ;   Marked = Goal
    ).

at_node(Node, Term, datum(Term, Node)).

marked_goals(Term) --> { var(Term) }, !.
marked_goals('$goal'(Name, Data)) --> !, { include(is_datum, Data, Own) }, [Name-Own].
marked_goals(\+ Goal) --> !, marked_goals(Goal).
marked_goals(Term) --> { control(Term), Term =.. [_, A, B] }, !, marked_goals(A), marked_goals(B).
marked_goals(_) --> [].

is_datum(datum(_, _)).

joined(Graph, Joins, Name-Data, Marks, Rest) :-
    foldl(joined_datum(Graph, Joins, Name), Data, Marks, Rest).

% A built-in such as findall/3 or maplist/2 may call any predicate that it is given.
joined_datum(graph(Nodes, Own), Joins, Goal, datum(Term, Node), Marks, Rest) :-
    term_variables(Term, Variables),
    maplist(node_of(Joins, Node), Variables),
    (   memberchk(Goal/_-predicate, Own)
    ->  Called = []
    ;   findall(Name, ( Name = Goal ; name_in(Term, Name) ), Called)
    ),
    findall(Name/Arity, ( member(Name, Called), member(Name/Arity-predicate, Own) ), Predicates),
    maplist(all_arguments(Nodes, Node), Predicates),
    findall(Function,
            (   pattern(Term, Function)
            ;   member(Name, Called),
                \+ memberchk(Name/_-_, Own),
                takes_apart(Name, Function)
            ),
            Functions),
    foldl(mark(Node), Functions, Marks, Rest).

node_of(Joins, Node, Variable) :-
    member(Other-Node0, Joins),
    Other == Variable,
    !,
    Node = Node0.

all_arguments(Nodes, Node, Predicate) :-
    get_assoc(Predicate, Nodes, Arguments),
    maplist(=(Node), Arguments).

pattern(Term, Name/Arity) :-
    data_part(Term, Part),
    compound(Part),
    \+ ground(Part),
    is_function(Part),
    \+ ( arg(_, Part, Operand), atom(Operand), Operand \== pi ),
    functor(Part, Name, Arity).

data_part(Term, Term).
data_part(Term, Part) :-
    compound(Term),
    \+ is_arithmetic(Term),
    arg(_, Term, Argument),
    data_part(Argument, Part).

% The built-ins that look into any term, and the libraries of pairs.
takes_apart(Name, all) :-
    memberchk(Name, [ =.., functor, arg, compound_name_arguments, compare, @<, @>, @=<, @>=,
                      term_to_atom, term_string
                    ]).
takes_apart(Name, (-)/2) :-
    atomic_list_concat(Words, '_', Name),
    member(Word, Words),
    memberchk(Word, [keysort, pairs, assoc, ugraph, rbtree, heap]).

mark(Node, Function, [Node-Function|Marks], Marks).

taken_apart(Node-Function) :- memberchk(Function, Node).

folded_item(Theory, Own, marked(Head0, Body0, Place, Names), clause(Head, Body, Place, Names)) :-
    !,
    folded_goal(Theory-Own, Head0, Head),
    map_goals(folded_goal(Theory-Own), Body0, Body).
folded_item(_, _, Item, Item).

folded_goal(Context, Marked, Goal) :-
    (   subsumes_term('$goal'(_, _), Marked)
    ->  Marked = '$goal'(Name, Data),
        maplist(folded_datum(Context), Data, Arguments),
        compound_name_arguments(Goal, Name, Arguments)
    ;   Goal = Marked
    ).

folded_datum(_, kept(Term), Term).
folded_datum(Context, datum(Term, Node), Folded) :-
    folded(Context, Node, Term, Folded).

folded(Theory-Own, Node, Term, Folded) :-
    (   is_constant(Term),
        \+ ( subterm(Term, _, Part), callable(Part), is_kept(Own, Node, Part) ),
        number_for(Theory, Term, Number)
    ->  Folded = Number
    ;   compound(Term),
        \+ is_arithmetic(Term)
    ->  compound_name_arguments(Term, Name, Arguments),
        maplist(folded(Theory-Own, Node), Arguments, Parts),
        compound_name_arguments(Folded, Name, Parts)
    ;   Folded = Term
    ).

is_kept(Own, Node, Term) :-
    functor(Term, Name, Arity),
    (   memberchk(Name/Arity-_, Own)
    ;   member_so_far(Function, Node),
        memberchk(Function, [all, Name/Arity])
    ).

member_so_far(Item, List) :-
    nonvar(List),
    List = [First|Rest],
    ( Item = First ; member_so_far(Item, Rest) ).

% An irrational constant gets the decimal that `is` would give it, where `is` knows its functions.
number_for(Theory, Written, Number) :-
    arithmetic_term(Written, Term),
    (   Term = value(Number)
    ->  true
    ;   catch(approximate(Term, Near), error(_, _), fail),
        rational(Near),
        (   catch(Float is Written, error(_, _), fail),
            abs(Float - Near) =< abs(Near) / 10^14
        ->  exact(Float, Rounded)
        ;   Rounded = Near
        ),
        note_irrational(Theory, Written, Term, Rounded, Number)
    ).
