tandem_library(train SPEED hot PUBLIC tandem_engine tandem_text PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(tandem_train PRIVATE ${PROJECT_SOURCE_DIR}/modules)
