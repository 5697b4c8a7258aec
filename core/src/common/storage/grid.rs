//! A row for each topic and a cell for each of its partitions, in two flat tables.

use core::ops::Range;

use super::Table;
use crate::common::linked;

// Sums of small numbers need no checks.
cfg_select! {
    heap => { type CellIndex = u32; }
    _ => { type CellIndex = u16; }
}

#[repr(C)]
pub(crate) struct Row<R> {
    start: CellIndex,
    len: u16,
    head: R,
}

impl<R> Row<R> {
    #[inline(always)]
    fn cells(&self) -> Range<usize> {
        let start = linked::TOPICS.index(self.start as usize);
        start..start + usize::from(self.len)
    }
}

/// Rows of cells. Rows are numbered as they are added.
pub(crate) struct Grid<R: 'static, C: 'static> {
    rows: Table<Row<R>>,
    cells: Table<C>,
}

impl<R, C> Grid<R, C> {
    pub fn new(rows: Table<Row<R>>, cells: Table<C>) -> Self {
        Self { rows, cells }
    }

    pub fn rows(&self) -> Range<u16> {
        0..self.rows.len() as u16
    }

    /// The most rows that there can be.
    pub fn row_limit(&self) -> usize {
        self.rows.limit()
    }

    /// How many more cells there can be.
    pub fn unused_cells(&self) -> usize {
        self.cells.limit() - self.cells.len()
    }

    /// How many cells `row` has.
    pub fn len(&self, row: u16) -> u16 {
        self.rows.get(linked::TOPICS.index(usize::from(row))).map_or(0, |row| row.len)
    }

    pub fn push_row(&mut self, head: R) {
        self.rows.push(Row { start: 0, len: 0, head });
    }

    pub fn row(&self, row: u16) -> (&R, &[C]) {
        let Some(row) = self.rows.get(linked::TOPICS.index(usize::from(row))) else { unreachable!() };
        let Some(cells) = self.cells.get(row.cells()) else { unreachable!() };
        (&row.head, cells)
    }

    pub fn row_mut(&mut self, row: u16) -> (&mut R, &mut [C]) {
        let Some(row) = self.rows.get_mut(linked::TOPICS.index(usize::from(row))) else { unreachable!() };
        let Some(cells) = self.cells.get_mut(row.cells()) else { unreachable!() };
        (&mut row.head, cells)
    }

    pub fn head_mut(&mut self, row: u16) -> &mut R {
        let Some(row) = self.rows.get_mut(linked::TOPICS.index(usize::from(row))) else { unreachable!() };
        &mut row.head
    }

    /// The cell at `index`, or the row's head if the row is not that long.
    pub fn cell_or_head(&mut self, row: u16, index: u16) -> Result<&mut C, &mut R> {
        let Some(row) = self.rows.get_mut(linked::TOPICS.index(usize::from(row))) else { unreachable!() };
        self.cells.get_mut(row.cells().start + usize::from(index)).filter(|_| index < row.len).ok_or(&mut row.head)
    }

    /// Every cell of every row.
    pub fn cells_mut(&mut self) -> &mut [C] {
        &mut self.cells
    }

    /// Makes `row` at least `len` cells long, or gives the number of cells that the grid would need in all.
    pub fn grow(&mut self, row: u16, len: u16, new_cell: impl Fn() -> C) -> Result<(), usize> {
        let known = self.len(row);
        let needed = self.cells.len() + usize::from(len.saturating_sub(known));
        if needed > self.cells.limit() {
            return Err(needed);
        }
        (known..len).for_each(|_| self.push_cell(row, new_cell()));
        Ok(())
    }

    /// Adds a cell to the end of `row`. The grid must have room for it.
    #[inline(never)]
    pub fn push_cell(&mut self, row: u16, cell: C) {
        let Some(row) = self.rows.get_mut(linked::TOPICS.index(usize::from(row))) else { return };
        if !linked::TOPICS.is_linked() {
            row.len += 1;
            self.cells.push(cell);
            return;
        }
        // A row is given its place only now, so that most often no cell has to move.
        if row.len == 0 {
            row.start = self.cells.len() as CellIndex;
        }
        let (start, end) = (row.start, row.cells().end);
        row.len += 1;
        if end < self.cells.len() {
            self.rows.iter_mut().filter(|later| later.start > start).for_each(|later| later.start += 1);
        }
        self.cells.insert(end, cell);
    }

    /// Moves the cell at `index` of [`Self::cells_mut`] out of the row `from`, to the end of the row `to`.
    pub fn move_cell(&mut self, index: usize, from: u16, to: u16) {
        let Some(row) = self.rows.get_mut(usize::from(from)) else { return };
        row.len -= 1;
        if row.len == 0 {
            row.start = 0;
        }
        self.rows.iter_mut().filter(|later| later.start as usize > index).for_each(|later| later.start -= 1);
        for next in index + 1..self.cells.len() {
            self.cells.swap(next - 1, next);
        }
        if let Some(cell) = self.cells.pop() {
            self.push_cell(to, cell);
        }
    }
}

#[cfg(all(test, heap))]
mod tests {
    use alloc::vec::Vec;

    use super::*;

    #[test]
    fn rows_keep_their_cells_while_others_grow() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut grid = Grid::new(Table::heap(0, 8), Table::heap(0, 300));
        let mut model: [Vec<u32>; 8] = Default::default();
        (0..8).for_each(|_| grid.push_row(()));
        for step in 1..200 {
            let row = random.usize(..8);
            let len = model[row].len() + random.usize(..5);
            let total = model.iter().map(Vec::len).sum::<usize>() + len - model[row].len();
            let grown = grid.grow(row as u16, len as u16, || step);
            assert_eq!(grown, if total > 300 { Err(total) } else { Ok(()) });
            if grown.is_ok() {
                model[row].resize(len, step);
            }
            (0..8).for_each(|row| assert_eq!(grid.row(row).1, model[usize::from(row)]));
        }
    }
}
