// Tables whose rows stay where the reader's hands expect them.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

export interface Column<Row> {
  readonly title: string;
  readonly help?: string;
  readonly cell: (row: Row) => ComponentChildren;
  /** "words" aligns left, and "wide" wraps too; a narrow screen drops "detail" and then "secondary". */
  readonly className?: string;
}

/** What the reader is doing with the element that gets `props`. */
export function useHands() {
  const ref = useRef<HTMLDivElement>(null);
  // Not :hover, which stays on after a touch.
  const pointing = useRef(false);
  return {
    props: {
      ref,
      onPointerEnter: () => (pointing.current = true),
      onPointerLeave: () => (pointing.current = false),
    },
    pointing: pointing.current,
    scrolled: (ref.current?.scrollTop ?? 0) > 0,
    focused: ref.current?.querySelector<HTMLElement>(":focus"),
  };
}

export function Headings<Row>({ columns }: { columns: readonly Column<Row>[] }) {
  return (
    <thead>
      <tr>
        {columns.map(({ title, help, className }) => (
          <th class={className} title={help} scope="col">
            {title}
          </th>
        ))}
      </tr>
    </thead>
  );
}

export function Cells<Row>({ columns, row }: { columns: readonly Column<Row>[]; row: Row }) {
  return (
    <>
      {columns.map(({ cell, className }) => (
        <td class={className}>{cell(row)}</td>
      ))}
    </>
  );
}

/** Rows that share a name still need a key each. */
function keyed<Row>(rows: readonly Row[], nameOf: (row: Row) => string): { key: string; row: Row }[] {
  const seen = new Map<string, number>();
  return rows.map((row) => {
    const name = nameOf(row);
    const earlier = seen.get(name) ?? 0;
    seen.set(name, earlier + 1);
    return { key: `${earlier} ${name}`, row };
  });
}

/** Its cells are always current. Its rows change places only while the pointer is elsewhere. */
export function Table<Row>(props: {
  columns: readonly Column<Row>[];
  rows: readonly Row[];
  nameOf: (row: Row) => string;
}) {
  const { columns, rows, nameOf } = props;
  const hands = useHands();
  const places = useRef(new Map<string, number>());
  const wanted = keyed(rows, nameOf);
  const placeOf = ({ key }: { key: string }) => places.current.get(key) ?? places.current.size;
  const shown = hands.pointing ? [...wanted].sort((a, b) => placeOf(a) - placeOf(b)) : wanted;
  places.current = new Map(shown.map(({ key }, i) => [key, i]));
  // A browser takes the focus from an element that is moved.
  useLayoutEffect(() => {
    if (document.activeElement === document.body) hands.focused?.focus({ preventScroll: true });
  });
  return (
    <>
      <div class="scroller" tabIndex={0} {...hands.props}>
        <table>
          <Headings columns={columns} />
          <tbody>
            {shown.map(({ key, row }) => (
              <tr key={key}>
                <Cells columns={columns} row={row} />
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {shown.some((each, i) => each !== wanted[i]) && (
        <p class="remark">The order is held while you point at the table.</p>
      )}
    </>
  );
}
