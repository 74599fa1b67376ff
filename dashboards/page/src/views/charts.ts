import { Chart } from "../chart";
import { bytes, percent } from "../format";
import { heapRows, showsEachCycle, stepRows } from "../series";

const MEBIBYTE = 2 ** 20;

export function heapChart(): Chart {
  return new Chart({
    title: "Heap",
    lines: [
      { label: "In use", help: "Managed objects, dead or alive", color: "--blue", style: "area" },
      {
        label: "Live",
        help: "What the last cycle kept. A minor cycle keeps all old objects",
        color: "--green",
        style: "solid",
        stepped: true,
      },
      { label: "Goal", help: "Where the next cycle should end", color: "--orange", style: "dashed", stepped: true },
      { label: "Resident", help: "The whole process's RSS", color: "--grey", style: "thin" },
      { label: "Limit", help: "GOMEMLIMIT", color: "--danger", style: "dashed", stepped: true },
    ],
    format: bytes,
    least: MEBIBYTE,
    binary: true,
    rows: heapRows,
    note: (period) => (showsEachCycle(period) ? "every cycle" : "sampled each second"),
  });
}

export function cpuChart(): Chart {
  return new Chart({
    title: "GC CPU",
    lines: [
      { label: "Collector", help: "Pauses, assists and background marking", color: "--violet", style: "area" },
      { label: "Idle marking", help: "On processors that had nothing else to run", color: "--grey", style: "thin" },
    ],
    format: percent,
    least: 0.05,
    rows: (period) => stepRows(period, "gcCpu", "idleGcCpu"),
    note: () => "share of GOMAXPROCS",
  });
}

export function allocationChart(): Chart {
  return new Chart({
    title: "Allocation",
    lines: [{ label: "Rate", help: "Bytes of new managed objects", color: "--teal", style: "area" }],
    format: (rate) => `${bytes(rate)}/s`,
    least: MEBIBYTE,
    binary: true,
    rows: (period) => stepRows(period, "allocated"),
    note: () => "managed objects",
  });
}
