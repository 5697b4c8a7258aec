//! A row for each topic and a cell for each of its partitions, in two flat tables.

use core::ops::Range;

use super::Table;

pub(crate) struct Row<R> {
    start: u32,
    len: u16,
    head: R,
}

impl<R> Row<R> {
    #[inline(always)]
    fn cells(&self) -> Range<usize> {
        self.start as usize..self.start as usize + usize::from(self.len)
    }
}

/// Rows of cells. Rows are numbered as they are added, and only ever grow.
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

    pub fn push_row(&mut self, head: R) {
        self.rows.push(Row { start: 0, len: 0, head });
    }

    pub fn row(&self, row: u16) -> (&R, &[C]) {
        let row = &self.rows[usize::from(row)];
        (&row.head, &self.cells[row.cells()])
    }

    #[inline]
    pub fn row_mut(&mut self, row: u16) -> (&mut R, &mut [C]) {
        let row = &mut self.rows[usize::from(row)];
        let cells = &mut self.cells[row.cells()];
        (&mut row.head, cells)
    }

    pub fn head_mut(&mut self, row: u16) -> &mut R {
        &mut self.rows[usize::from(row)].head
    }

    /// A cell that the row is known to have.
    pub fn cell_mut(&mut self, row: u16, index: usize) -> &mut C {
        let row = &self.rows[usize::from(row)];
        debug_assert!(index < row.len.into());
        &mut self.cells[row.start as usize + index]
    }

    /// Every cell of every row.
    pub fn cells_mut(&mut self) -> &mut [C] {
        &mut self.cells
    }

    /// Makes `row` at least `len` cells long, or gives the number of cells that the grid would need in all.
    pub fn grow(&mut self, row: u16, len: u16, new_cell: impl Fn() -> C) -> Result<(), usize> {
        let (row, total) = (&mut self.rows[usize::from(row)], self.cells.len());
        let added = len.saturating_sub(row.len);
        if total + usize::from(added) > self.cells.limit() {
            return Err(total + usize::from(added));
        }
        if added == 0 {
            return Ok(());
        }
        if row.len == 0 {
            row.start = total as u32;
        }
        self.cells.insert_with(row.cells().end, added.into(), new_cell);
        row.len += added;
        let start = row.start;
        self.rows.iter_mut().filter(|later| later.start > start).for_each(|later| later.start += u32::from(added));
        Ok(())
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
