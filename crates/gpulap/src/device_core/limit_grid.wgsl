struct Grid { x: u32, y: u32, z: u32 }

var<immediate> limit: Grid;
@group(0) @binding(0) var<storage, read_write> grid: Grid;

@compute @workgroup_size(1)
fn limit_grid() {
    if grid.x > limit.x || grid.y > limit.y || grid.z > limit.z {
        grid = Grid(0, 0, 0);
    }
}
